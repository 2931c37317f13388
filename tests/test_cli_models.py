"""The commands' kinds of data and of prior, against the library."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxconj as jc
from jaxconj.cli import main as command
from jaxconj.priors.fitting import search

RNG = np.random.default_rng(0)
N, X = RNG.integers(50, 900, 40), RNG.normal(0, 2, 40).round(3)
K = RNG.binomial(N, RNG.beta(10 + X, 40))
COLUMNS = {"test": [f"t{i % 10}" for i in range(40)], "k": K, "n": N, "x": X, "se": 1 + N / 1000}
BINOMIAL = "--successes k --trials n"


@pytest.fixture
def run(tmp_path, monkeypatch, x64):
    """Runs a command on the columns, and reads the columns that it writes."""
    monkeypatch.setattr(command, "_configure_process", lambda args: None)

    def run(line, delimiter=",", **changes):
        table, (name, *options) = COLUMNS | changes, line.split()
        with (tmp_path / "in.csv").open("w") as file:
            rows = zip(*table.values(), strict=False)
            csv.writer(file, delimiter=delimiter).writerows([table, *rows])
        output = [] if name == "fit" else ["-o", str(tmp_path / "out.csv")]
        command.main([name, str(tmp_path / "in.csv"), *options, *output])
        if output:
            with (tmp_path / "out.csv").open() as file:
                return {
                    name: np.array(cells) for name, *cells in zip(*csv.reader(file), strict=True)
                }

    return run


KINDS = {
    "--count k --exposure se": lambda: (jc.PoissonData(K, 1 + N / 1000), {}),
    "--estimate x --se se": lambda: (jc.NormalMeanData(X, 1 + N / 1000), {}),
    "--count n --mean x --sd se": lambda: (jc.NormalData(N, X, (N - 1) * (1 + N / 1000) ** 2), {}),
    f"{BINOMIAL} --covariate x --covariate log(n) --weights se": lambda: (
        jc.BinomialData(K, N),
        {"covariates": np.column_stack([X, np.log(N)]), "weights": 1 + N / 1000},
    ),
    f"{BINOMIAL} --strata test": lambda: (jc.BinomialData(K, N), {"strata": COLUMNS["test"]}),
}


@pytest.mark.parametrize("options", KINDS)
def test_screens_match_the_library(run, options):
    data, given = KINDS[options]()
    expected = jc.screen(data, above=0.2, components=1, **given)
    found = run(f"screen {options} --above 0.2 --components 1")
    assert_allclose(found["posterior_mean"].astype(float), expected.mean, rtol=1e-9)
    assert_allclose(found["error_prob"].astype(float), expected.error_prob, rtol=1e-6)


def test_decimal_commas_and_thousands_in_real_numbers(run):
    line = "screen --estimate x --se se --above 0.2 --components 1"
    clean = run(line, x=[1234.5, -2.125, 0.5], se=[1, 2, 3])["upper"]
    for delimiter, cells in (
        (",", ["1,234.5", "\u22122.125", ".5"]),
        (";", ["1.234,5", "-2,125", "0,5"]),
    ):
        found = run(line, delimiter, x=cells, se=[1, 2, 3])
        assert (list(found["x"]), list(found["upper"])) == (cells, list(clean))
    with pytest.raises(SystemExit, match="may mark thousands or decimals"):
        run(line, ";", x=["1.234", "12"])


def test_a_null_with_diagnostics(run, capsys):
    found = run(f"screen {BINOMIAL} --null 0.15 0.25 --diagnose --components 1")
    expected = jc.screen(jc.BinomialData(K, N), null=(0.15, 0.25), components=1)
    assert_allclose(found["log_bayes_factor"].astype(float), expected.log_bayes_factor, rtol=1e-9)
    assert 0 < (found["robust"] == "true").sum() <= expected.selected.sum()
    assert "Split:" in capsys.readouterr().out


def test_a_row_without_data_needs_no_logarithm(run):
    prior = "--covariate x --covariate log(n) --weights se --components 1"
    found = run(f"screen {BINOMIAL} {prior} --above 0.2", k=[0, *K[1:]], n=[0, *N[1:]])
    assert np.isfinite(found["posterior_mean"].astype(float)).all()


def test_fit_prints_the_estimates(run, capsys):
    run("fit --categories k rest --components 1", rest=N - K)
    result = jc.fit(jc.Beta, jc.BinomialData(K, N))
    printed = capsys.readouterr().out
    assert f"alpha {result.prior.alpha:.6g} (se {result.standard_errors['alpha']:.2g})" in printed


def test_a_failed_fit_writes_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        search, "ascend", lambda *args, ascend=search.ascend, **_: ascend(*args, max_steps=0)
    )
    with pytest.raises(SystemExit, match="did not converge"):
        run(f"screen {BINOMIAL} --above 0.2 --components 1")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("line", "changes", "message"),
    [
        (f"fit {BINOMIAL} --covariate log(x)", {}, "column 'x' is -"),
        (f"fit {BINOMIAL} --covariate x --covariate X", {}, "--covariate 'X' follows from"),
        (f"fit {BINOMIAL} --covariate x", {"x": [1, "n/a"]}, "data row 2, column 'x' is 'n/a'"),
        (f"fit {BINOMIAL} --weights x", {"x": [1, -2]}, "data row 2, column 'x' is -2"),
        (f"fit {BINOMIAL} --strata test --components 2", {}, "--strata cannot be combined"),
        (f"fit {BINOMIAL} --truncation mixture", {"k": [1, 0]}, "data row 2, column 'k' is 0"),
        ("fit --estimate x --se se --truncation mixture", {}, "has no zeros to truncate"),
        ("fit --count n --mean x --sd se", {"se": [1, -1]}, "data row 2, column 'se' is -1"),
        (f"screen {BINOMIAL} --null 0.3 0.2", {}, "below its upper end"),
        (
            f"compare {BINOMIAL} --test test",
            {"test": ["a", " "]},
            "data row 2, column 'test' is empty",
        ),
        (f"compare {BINOMIAL} --test test", {"test": ["ab", "Ab"]}, "has both 'Ab' and 'ab'"),
        (
            "fit --estimate x --se se",
            {"test": ["a", "b", "Total"], "x": [0.1, 0.2, 0.3], "se": [1, 2, 3]},
            "is the total",
        ),
        (f"compare {BINOMIAL} --test x", {}, "nothing is compared"),
    ],
)
def test_bad_input_is_named(run, line, changes, message):
    with pytest.raises(SystemExit, match=message):
        run(line, **changes)


def test_compare_matches_the_library_and_flags_traffic(run):
    n = np.array([1000, 1000, 1030, 1200, 970, 700])
    found = run(f"compare {BINOMIAL} --test test --smaller-is-better", test="ababac", n=n, k=K[:6])
    expected = jc.compare_experiments(
        jc.BinomialData(K[:6], n), list("ababac"), larger_is_better=False
    )
    assert_allclose(found["prob_best"].astype(float), expected.prob_best, rtol=1e-9)
    assert_allclose(found["expected_loss"].astype(float), expected.expected_loss, rtol=1e-9)
    assert stats.chisquare([1000, 1200]).pvalue < 1e-3 < stats.chisquare([1000, 1030, 970]).pvalue
    assert list(np.flatnonzero(found["unequal_traffic"] == "true")) == [1, 3]


def test_one_test_is_compared_as_by_full_bayes(run):
    k, n = np.array([100, 130]), np.array([1000, 1000])
    found = run(f"compare {BINOMIAL}", k=k, n=n)["prob_best"].astype(float)
    full = jc.hyperposterior(jc.Beta, jc.BinomialData(k, n))
    a, b = np.asarray(full.priors.alpha)[:, None] + k, np.asarray(full.priors.beta)[:, None] + n - k
    means, variances = stats.beta.stats(a, b)
    second_wins = stats.norm.cdf((means[:, 1] - means[:, 0]) / np.sqrt(variances.sum(1)))
    assert found[1] == pytest.approx(float(full.weights @ second_wins), abs=0.003)
    assert found.sum() == pytest.approx(1)
