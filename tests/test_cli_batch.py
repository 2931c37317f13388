"""The command as a batch job: many files, raw rows, streaming, saved state and failures."""

import bz2
import gzip
import io
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import jaxconj as jc
from jaxconj import storage
from jaxconj.cli import main as command

RNG = np.random.default_rng(0)
COUNT = 201
IDS = [f"{i:04}" for i in range(COUNT)]
N, X = RNG.integers(50, 900, COUNT), RNG.normal(0, 2, COUNT).round(3)
K = RNG.binomial(N, RNG.beta(10 + X, 40))
TABLE = pa.table({"id": IDS, "k": K, "n": N, "x": X})
HEADER, LINES = "id,k,n,x\n", [",".join(map(str, x)) + "\n" for x in zip(IDS, K, N, X, strict=True)]
TEXT = (HEADER + "".join(LINES)).encode()
SCREEN = "--successes k --trials n --above 0.2"
LEARNT = f"{SCREEN} --components 1"


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch, x64):
    monkeypatch.setattr(command, "_configure_process", lambda args: None)
    monkeypatch.chdir(tmp_path)
    write({"in.csv": TEXT})


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, name)
        else:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def screen(line):
    command.main(["screen", *line.split(), "-o", "out.parquet"])
    return pq.read_table("out.parquet").to_pydict()


def assert_screened(found, data=None, **options):
    options = options or {"components": 1}
    expected = jc.screen(data or jc.BinomialData(K, N), above=0.2, **options)
    assert_allclose(found["posterior_mean"], expected.mean, rtol=1e-9)
    assert_allclose(found["q_value"], expected.q_value, rtol=1e-7)
    assert found["selected"] == expected.selected.tolist()


def as_parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def parts(suffix, content):
    return {f"d/part-{i}{suffix}": content(20 * i, 20 * i + 20) for i in range(11)}


INPUTS = {
    "a.csv.bz2": {"a.csv.bz2": bz2.compress(TEXT)},
    "a.zst": {"a.zst": pa.compress(TEXT, "zstd", asbytes=True)},
    "joined.gz": {"joined.gz": gzip.compress(TEXT[:999]) + gzip.compress(TEXT[999:])},
    "a.parquet.gz": {"a.parquet.gz": gzip.compress(as_parquet(TABLE))},
    "mixed.csv": {"mixed.csv": TEXT.replace(b"\n", b"\r\n", 9).replace(b"\n01", b"\r01")},
    "a.txt --separator : --encoding cp1252": {"a.txt": b"\x80\n" + TEXT.replace(b",", b":")},
    "d": parts(".parquet", lambda a, b: TABLE[a:b]) | {"d/_SUCCESS": "", "d/.crc": "x"},
    "d/*.csv": parts(".csv", lambda a, b: "Title\n" * (a % 3) + HEADER + "".join(LINES[a:b])),
    "b a": {"b": TABLE[:9], "a": TABLE[9:].select([2, 1, 0, 3]).rename_columns({"k": "K"})},
    "d/**": parts(".csv", lambda a, b: HEADER + "".join(LINES[a:b])) | {"d/_log/1": "x", "d/z": ""},
    "e": {
        "e/1": pa.table(dict.fromkeys(["id", "k", "n"], pa.array([], pa.float64()))),
        "e/2": TABLE[:9].set_column(3, "x", pa.nulls(9)).set_column(1, "k", [K[:9].astype("i2")]),
        "e/3": TABLE[9:],
    },
    "cases": {"cases": TABLE.add_column(0, "N", [2 * N])},
    "in.csv --memory-rows 50": {},
}


@pytest.mark.parametrize("line", INPUTS)
def test_every_container_gives_the_rows_in_order(line):
    write(INPUTS[line])
    found = screen(f"{line} {LEARNT}")
    assert found["id"] == IDS
    assert_screened(found)


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT), as_parquet(TABLE)], ids=range(3))
def test_standard_input(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert_screened(screen(f"- {LEARNT}"))


@pytest.mark.parametrize("name", ["d", "d/day=*", "d/*/*.parquet"])
def test_folders_named_for_a_key_become_a_column(name):
    write({"d/day=01/a.parquet": TABLE[:9], "d/day=02/a.parquet": TABLE[9:]})
    assert screen(f"{name} {LEARNT}")["day"] == ["01"] * 9 + ["02"] * (COUNT - 9)


@pytest.mark.parametrize("name", ["d", "d/**/*.csv", "d/day=*", "*/*/*"])
def test_no_output_becomes_an_input(name):
    write({"d/day=1/a.csv": TEXT})
    with pytest.raises(SystemExit, match="would be read as part of"):
        command.main(f"screen {name} {LEARNT} -o d/day=1/out.csv".split())
    command.main(f"screen {name} {LEARNT} -o d/day=1/_out.csv".split())
    assert Path("d/day=1/_out.csv").exists()


@pytest.mark.parametrize("output", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_many_batches_keep_their_order(output, monkeypatch, given_prior):
    monkeypatch.setattr("jaxconj.cli.tables.table.SLICE", 2048)
    ids = [f"r{i}" for i in range(200_000)]
    write({"a": TABLE.take(np.arange(len(ids)) % COUNT).set_column(0, "id", [ids])})
    command.main(f"screen a {given_prior} -o {output}".split())
    assert duckdb.sql(f"SELECT id FROM '{output}'").fetchnumpy()["id"].tolist() == ids


def test_a_prior_for_other_data_is_named():
    storage.save("p", jc.Gamma(2, 3))
    with pytest.raises(SystemExit, match="p holds Gamma, no prior for BinomialData"):
        screen(f"in.csv {SCREEN} --prior p")


BAD = TEXT.replace(LINES[120].encode(), b"0120,9,8,0\n")
REFUSALS = {
    "there is no file nothing*": ("nothing*", {}),
    "is named twice": ("in.csv *.csv", {}),
    "b.csv, data row 121, column 'k' is 9": ("in.csv b.csv --memory-rows 50", {"b.csv": BAD}),
    "cannot read b.csv: line 3": ("in.csv b.csv", {"b.csv": HEADER + "a,1,2,3\nb,1\n"}),
    "but the first file": ("in.csv b.csv", {"b.csv": "k,n\n1,2\n"}),
    "column 'k' is DOUBLE, but BIGINT": ("a b", {"a": TABLE, "b": TABLE.set_column(1, "k", [X])}),
    "b.csv, data row 3 is the total": (
        "in.csv b.csv",
        {"b.csv": HEADER + "a,1,5,0\nb,2,5,0\nTotal,3,10,0\n"},
    ),
    "format or separator": ("in.csv b", {"b": TABLE}),
    "cannot read a.gz: Truncated": ("a.gz", {"a.gz": gzip.compress(TEXT)[:-40]}),
    "cannot read a.parquet": ("a.parquet", {"a.parquet": as_parquet(TABLE)[:-40]}),
    "workbook": ("a.xlsx", {"a.xlsx": b"PK\x03\x04..."}),
    "--separator": ("a.txt", {"a.txt": TEXT.replace(b",", b":")}),
    "would be read as part of . next time": (".", {}),
    "two outputs": ("in.csv --save-prior out.parquet", {}),
    "data row 121, column 'k' is 9": ("b.csv --group-by x", {"b.csv": BAD}),
    "row 3, column 'x' differs from that in data row 1": (
        "b.csv --group-by id --covariate x",
        {"b.csv": HEADER + "a,1,2,3\nb,1,2,3\na,1,2,4\n"},
    ),
    "row 202, column 'id' is '0000', as in data row 1": (
        "b.csv --id id --save-posteriors p.parquet",
        {"b.csv": TEXT + LINES[0].encode()},
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_cause_and_leave_nothing(message):
    line, files = REFUSALS[message]
    write(files)
    with pytest.raises(SystemExit) as stop:
        screen(f"{line} {LEARNT}")
    assert message in stop.value.code
    assert set(os.listdir()) == {"in.csv", *files}


def test_raw_rows_are_grouped_in_the_order_of_their_first():
    groups = RNG.permutation(np.repeat(np.arange(COUNT), N))
    hits = RNG.random(len(groups)) < (K / N)[groups]
    order = groups[np.sort(np.unique(groups, return_index=True)[1])]
    values, ids = RNG.normal(X[groups], 1) + 1e6, np.array(IDS)[groups]
    write({"raw": pa.table({"id": ids, "hit": np.where(hits, "Yes", "no"), "y": values})})

    found = screen("raw --group-by id --successes hit --above 0.2 --components 1")
    assert (found["id"], found["trials"]) == ([IDS[i] for i in order], list(N[order]))
    assert_screened(found, jc.BinomialData(np.bincount(groups, hits)[order], N[order]))
    found = screen("raw --group-by id --value y --above 1e6 --components 1")
    assert_allclose(found["mean"], [values[groups == i].mean() for i in order], rtol=1e-14)
    assert_allclose(found["sd"], [values[groups == i].std(ddof=1) for i in order], rtol=1e-8)


@pytest.mark.parametrize("memory", ["", "--memory-rows 50"])
@pytest.mark.parametrize("model", ["", "--covariate x"])
def test_a_saved_prior_is_reused_and_posteriors_continue_by_id(model, memory, capsys):
    write({"today": TABLE[:150], "tomorrow": TABLE.take(later := np.arange(200, 99, -1))})
    screen(f"today {LEARNT} {model} {memory} --id id --save-prior p --save-posteriors first")
    covariates = X[:150] if model else None
    first = jc.screen(
        jc.BinomialData(K[:150], N[:150]), above=0.2, components=1, covariates=covariates
    )
    prior = first.fit.model.priors(X) if model else first.fit.prior
    assert_screened(screen(f"in.csv {SCREEN} {memory} --prior p"), prior=prior)

    capsys.readouterr()
    line = f"tomorrow {SCREEN} {memory} --id id --prior first --save-posteriors second --json"
    found, summary = screen(line), json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["new_groups"], summary["absent_groups"]) == (101, 51, 100)
    alpha, beta = (
        np.append(getattr(first.posterior, x), np.broadcast_to(getattr(prior, x), COUNT)[150:])
        for x in ("alpha", "beta")
    )
    data = jc.BinomialData(K[later], N[later])
    assert_screened(found, data, prior=jc.Beta(alpha[later], beta[later]))
    assert list(storage.load_ids("second")) == [IDS[i] for i in [*later, *range(100)]]
    expected = alpha + K * (np.arange(COUNT) >= 100)
    assert_allclose(storage.load("second", ids=IDS).alpha, expected, rtol=1e-9)


def test_the_summary_as_json(capsys):
    command.main(f"screen in.csv {LEARNT} --json --memory-rows 50 --diagnose".split())
    printed = capsys.readouterr()
    summary = json.loads(printed.out, parse_constant=pytest.fail)
    expected = jc.screen(jc.BinomialData(K, N), above=0.2, components=1)
    assert summary["estimates"]["alpha"] == pytest.approx(float(expected.fit.prior.alpha))
    assert (summary["selected"], summary["status"]) == (expected.selected.sum(), "CONVERGED")
    assert not printed.err


def test_a_parquet_file_keeps_its_types():
    columns = "uuid() u, DATE '2020-01-02' d, 1.50::DECIMAL(9, 2) p, [k, n] l, {'a': id} s, 7 rowid"
    duckdb.from_arrow(TABLE).select(f"*, {columns}").to_parquet("typed")
    screen(f"typed {LEARNT} --memory-rows 50")
    before, after = (duckdb.read_parquet(x) for x in ("typed", "out.parquet"))
    assert after.types[:10] == before.types
    assert [row[:10] for row in after.fetchall()] == before.fetchall()


def test_an_input_that_changes_meanwhile_is_refused(monkeypatch):
    write({"a": TABLE})
    monkeypatch.setattr("jaxconj.cli.cluster.leave", lambda: write({"a": TABLE[::-1]}) or True)
    with pytest.raises(SystemExit, match="changed while it was being read"):
        screen(f"a {LEARNT}")
    assert not Path("out.parquet").exists()


# JAX has no option for where its CPU collectives listen, and would take the host's name.
LOOPBACK = (
    "import functools; from jaxlib import _jax; _jax.make_gloo_tcp_collectives = "
    "functools.partial(_jax.make_gloo_tcp_collectives, hostname='127.0.0.1')"
)


def started(line, limits=(), env=(), **options):
    """The command in its own process, under limits on its resources."""
    setup = "".join(f"resource.setrlimit({kind}, ({x}, {x})); " for kind, x in dict(limits).items())
    program = f"import resource; {setup}{LOOPBACK}; from jaxconj.cli.main import main; main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    call = [sys.executable, "-c", program, *line.split()]
    return subprocess.Popen(call, env=os.environ | {"TMPDIR": os.getcwd()} | dict(env), **pipes)


@pytest.fixture
def given_prior():
    storage.save("p", jc.Beta(10, 40))
    write({"out.csv": "earlier"})
    return f"{SCREEN} --prior p -o out.csv"


def test_a_full_disk_leaves_the_earlier_output(given_prior):
    limits, no_cache = {resource.RLIMIT_FSIZE: 10_000}, {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    process = started(f"screen in.csv {given_prior}", limits, no_cache)
    assert "File too large" in process.communicate()[1]
    assert (process.returncode, Path("out.csv").read_text()) == (1, "earlier")
    assert set(os.listdir()) == {"in.csv", "p", "out.csv"}


def test_a_kill_leaves_the_earlier_output_and_a_terminal_shows_progress(given_prior):
    write({"long": TABLE.take(np.arange(10**6) % COUNT)})
    terminal, side = os.openpty()
    size = {"TQDM_NCOLS": "80", "TQDM_NROWS": "20"}
    with started(f"screen long {given_prior}", env=size, stderr=side) as process:
        while not any(x.stat().st_size for x in Path().glob(".jaxconj-*/*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert (process.returncode, Path("out.csv").read_text()) == (-signal.SIGKILL, "earlier")
    assert b"Writing:" in os.read(terminal, 2**16)
    os.close(terminal)
    os.close(side)


LIMITS = {
    "a line is over the limit": lambda: gzip.compress(b"k,n\n" + b"1" * 10**7) * 300,
    "columns, over the limit": lambda: "k,n" + ",x" * 900_000 + "\n",
    "--components is 1000000": lambda: TEXT,
    "at most 1,000 arms": lambda: "k,n\n" + "1,2\n" * 10**5,
}


@pytest.mark.parametrize("message", LIMITS)
def test_limits_refuse_under_a_memory_cap(message):
    write({"a": LIMITS[message]()})
    line = f"screen a {SCREEN} --components 1000000"
    line = "compare a --successes k --trials n" if "arms" in message else line
    limits = {resource.RLIMIT_DATA: 2**30, resource.RLIMIT_CPU: 20}
    assert message in started(line, limits).communicate()[1]


def test_four_devices_and_two_processes_give_the_answer_of_one():
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = f"--coordinator 127.0.0.1:{server.getsockname()[1]} --processes 2 --process-id"
    # Enough rows that every device gets some, and the last chunk is short.
    write({"a": TABLE.take(rows := RNG.integers(0, COUNT, 300_007))})
    line, env = f"screen a {LEARNT} -o", {"JAX_NUM_CPU_DEVICES": "4"}
    processes = [started(f"{line} {i}.parquet {cluster} {i}") for i in range(2)]
    processes.append(started(f"{line} 4.parquet", env=env))
    try:
        printed = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0, 0], printed
    assert ["Selected" in out for out, _ in printed] == [True, False, True]
    assert not Path("1.parquet").exists()
    for name in "0.parquet", "4.parquet":
        assert_screened(pq.read_table(name).to_pydict(), jc.BinomialData(K[rows], N[rows]))
