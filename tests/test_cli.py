import csv
import gzip
import os
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxconj as jc
from jaxconj.cli import main as command

HITS, TRIALS = [12, 1500, 0, 3, 2100, 40], [100, 9000, 0, 70, 8000, 900]
ROWS = [[f"00{i}", k, n] for i, (k, n) in enumerate(zip(HITS, TRIALS, strict=True))]
OPTIONS = ["--successes", "hits", "--trials", "at_bats", "--above", "0.1"]


def text(rows=ROWS, header="id,hits,at_bats", separator=",", cell=str, end="\n"):
    return (
        header + end + "".join(separator.join([row[0], *map(cell, row[1:])]) + end for row in rows)
    )


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def screen(tmp_path, monkeypatch, x64):
    """Runs the command in this process, on a file of the given content, and reads its output."""
    monkeypatch.setattr(command, "_configure_process", lambda args: None)

    def run(content, *options, name="in.csv", output="out.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        command.main(
            ["screen", str(tmp_path / name), *OPTIONS, "-o", str(tmp_path / output), *options]
        )
        return read(tmp_path / output) if output.endswith(".csv") else None

    return run


def test_output_is_the_input_with_the_library_s_results(screen, capsys):
    header, *rows = screen(text())
    result = jc.screen(jc.BinomialData(HITS, TRIALS), above=0.1)
    assert header[3:] == ["posterior_mean", "lower", "upper", "error_prob", "q_value", "selected"]
    assert [row[:3] for row in rows] == [list(map(str, row)) for row in ROWS]
    expected = [result.mean, result.lower, result.upper, result.error_prob, result.q_value]
    assert_allclose(np.array([row[3:8] for row in rows], float).T, expected, rtol=1e-14)
    assert [row[8] == "true" for row in rows] == list(result.selected)
    printed = capsys.readouterr().out
    for part in "Beta(alpha=", "CONVERGED", "1 without data", f"{result.selected.sum()} above 0.1":
        assert part in printed
    assert printed.splitlines()[-5].split()[:2] == ["5", "004"]


SAVED_FORMS = {
    "semicolons": text(header="id;hits;at_bats", separator=";"),
    "tabs": text(header="id\thits\tat_bats", separator="\t"),
    "Windows": "\ufeff" + text(end="\r\n"),
    "another case": text(header="ID, Hits ,At Bats"),
    "title": 'Hits, by "player"\n\nSeason 1,,\n' + text(),
    "quoted title": '"Hits\nby player",,\n"A ""good"" year"\n\n\n' + text(),
    "quotes in a title": '"Best" hitters, "Q1" final\n' + text(),
    "marked quoted title": '\ufeff"Hits\nby player"\n' + text(),
    "Windows title": "Hits\r\n\r\n" + text(end="\r\n"),
    "blank rows": text().replace("\n003", "\n\n,,\n  \n003") + ",,\n\n",
    "padding": text(cell=lambda x: f"  {x} "),
    "trailing separators": text(end=",\n").replace("at_bats,", "at_bats"),
    "decimals": text(cell=lambda x: f"{x}.0"),
    "decimal commas": text(header="id;hits;at_bats", separator=";", cell=lambda x: f"{x},00"),
    "thousands": text(cell=lambda x: f'"{x:,}"'),
    "spaced thousands": text(cell=lambda x: f"{x:,}".replace(",", "\u00a0")),
    "exponents": text(cell=lambda x: f"{x:e}"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_clean_result(screen, form):
    assert screen(SAVED_FORMS[form])[1:] == screen(text())[1:]


def test_other_containers(screen):
    clean = screen(text())
    assert screen(gzip.compress(text().encode()), name="in.csv.gz") == clean
    assert screen(text().encode("utf-16"), "--encoding", "utf-16") == clean
    assert screen(text(), name="it's [1]*.csv") == clean
    screen(text(), output="out.parquet")
    header, *rows = screen(None, name="out.parquet")
    assert header[3] == "posterior_mean_input"
    assert [row[:3] + row[9:] for row in rows] == clean[1:]


def test_an_ambiguous_mark_is_settled_by_an_option(screen):
    dotted = text(cell=lambda x: f"{x:,}".replace(",", "."))
    with pytest.raises(SystemExit, match=r"data row 2, column 'hits' is '1\.500'.*--thousands"):
        screen(dotted)
    assert screen(dotted, "--thousands", ".") == screen(text())


REFUSALS = {
    "data row 4, column 'hits' is 71, but must be at most": text().replace(",3,", ",71,"),
    "data row 4, column 'hits' is -3": text().replace(",3,", ",-3,"),
    "data row 4, column 'hits' is 0.25": text().replace(",3,", ",0.25,"),
    "data row 4, column 'hits' is empty": text().replace(",3,", ",,"),
    "data row 4, column 'at_bats' is 'NA'": text().replace(",70", ",NA"),
    "line 5: Expected Number of Columns: 3 Found: 2": text().replace(",70", ""),
    "line 5: Expected Number of Columns: 3 Found: 4": text().replace(",70", ",70,5"),
    "quote": text().replace("003", '"003'),
    "no column 'hits'; the columns are 'id', 'runs', 'at_bats'": text(header="id,runs,at_bats"),
    "more than one column 'hits'": text(header="hits,hits,at_bats"),
    "data row 7 is the total": text([*ROWS, ["Total", sum(HITS), sum(TRIALS)]]),
    "no group has any data": text([]),
    "is '1,00'": text().replace(",100", ',"1,00"').replace(",9000", ',"9,000"'),
    "line 2 looks like data, but the header is line 8": text(header="id,h,ab") + text(),
    "no header": "",
    "--encoding": text().replace("003", "Zoë").encode("latin-1"),
    "columns, over the limit": text(header="id,hits,at_bats" + ",x" * 10_000),
    "line size": text().replace("003", "x" * 3_000_000),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_files_get_one_line_and_nothing_is_written(screen, tmp_path, message):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SystemExit) as stop:
        screen(REFUSALS[message])
    assert message in stop.value.code
    assert "\n" not in stop.value.code
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["in.csv", "out.csv"]


def test_a_line_break_in_a_cell_as_excel_saves_it(screen, capsys):
    assert screen(text(end="\r\n").replace("003", '"0\n3"'))[4][:3] == ["0\n3", "3", "70"]
    assert "1 rows span several lines" in capsys.readouterr().err


def test_the_input_is_never_replaced(screen, tmp_path):
    with pytest.raises(SystemExit, match="would replace the input"):
        screen(text(), output="in.csv")
    assert (tmp_path / "in.csv").read_text() == text()


def test_text_stays_text(screen, tmp_path):
    ids = ["=1+1", "@x", "-5", '"a,""b""\nc"', "'); DROP TABLE input; --", "Zoë"]
    content = text(
        [[name, *row[1:]] for name, row in zip(ids, ROWS, strict=True)], '"=a""\nb",hits,at_bats'
    )
    kept = ["-5", 'a,"b"\nc', *ids[4:]]
    assert [row[0] for row in screen(content)] == ["'=a\"\nb", "'=1+1", "'@x", *kept]
    screen(content, output="out.parquet")
    stored = duckdb.read_parquet(str(tmp_path / "out.parquet")).fetchall()
    assert [row[0] for row in stored] == [*ids[:2], *kept]


@pytest.mark.parametrize(
    ("name", "successes", "trials", "rows"),
    [
        ("KidneyCancerClean.csv", "dc", "pop", 3110),
        ("efron-morris-75-data.tsv", "hits", "at_bats", 18),
        ("srrs2.dat", "zipflag", "stfips", 12777),
        ("upworthy-countries.csv", "new users", "sessions", 206),
    ],
)
def test_files_as_published(screen, shared, name, successes, trials, rows):
    output = screen(
        None, "--successes", successes, "--trials", trials, name=shared / "data/raw" / name
    )
    assert len(output) == rows + 1


def test_a_second_process_reuses_compilations_for_another_length(tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    stored = []
    rng = np.random.default_rng(0)
    for count in 70_000, 120_000:
        rows = [["x", k, 100] for k in rng.binomial(100, rng.beta(4, 36, count))]
        (tmp_path / "in.csv").write_text(text(rows))
        call = [
            sys.executable,
            "-m",
            "jaxconj",
            "screen",
            tmp_path / "in.csv",
            *OPTIONS,
        ]
        done = subprocess.run(call, env=environment, capture_output=True, text=True, check=True)
        assert f"{len(rows):,}" in done.stdout
        assert not done.stderr
        stored.append(set((tmp_path / "jaxconj").rglob("*")))
        fitted = jc.fit(jc.Beta, jc.BinomialData([row[1] for row in rows], 100)).prior
        assert float(done.stdout.split("alpha=")[1].split(",")[0]) == pytest.approx(
            float(fitted.alpha), 1e-3
        )
    assert any(path.parent.name == "traces" for path in stored[0])
    assert stored[0] == stored[1]
