"""The plots, read back from their artists and compared with SciPy and plain counting."""

import io
import subprocess
import sys

import jax
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from screens import binomial, on_disk, screening

import jaxconj as jc
from jaxconj import plot
from jaxconj.plot import reading

TRIALS = np.tile([0, 10, 50, 1000], 1000)


def new():
    return Figure().subplots()


def drawn(ax, label):
    (artist,) = (x for x in ax.get_children() if str(x.get_label()).split(" (")[0] == label)
    return artist


def bars(ax, label):
    return drawn(ax, label).get_data()[:2]


def assert_near(shares, expected):
    """Within five standard errors of the simulation, and the rounding of its 8,192 groups."""
    assert (abs(shares - expected) <= 5 * np.sqrt(expected / 2**18) + 3e-4).all()


def test_the_prior_and_its_prediction_are_those_of_scipy():
    data, result = binomial(TRIALS)
    ax = new()
    assert plot.prior(data, result, above=0.06, ax=ax) is ax
    heights, edges = bars(ax, "Raw rates")
    raw = np.asarray(data.successes)[TRIALS > 0] / TRIALS[TRIALS > 0].astype(np.float32)
    np.testing.assert_allclose(heights, np.histogram(raw, edges)[0] / 3000)
    assert_near(drawn(ax, "Prior").get_ydata(), np.diff(stats.beta.cdf(edges, 4, 96)))
    exact = (
        np.histogram(k / n, edges, weights=stats.betabinom.pmf(k, n, 4, 96))[0]
        for n in (10, 50, 1000)
        for k in [np.arange(n + 1)]
    )
    assert_near(bars(ax, "Predicted raw rates")[0], sum(exact) / 3)
    assert drawn(ax, "Threshold").get_xdata() == [0.06, 0.06]


def test_own_priors_are_averaged_by_weight_and_a_spike_keeps_its_share():
    rng = np.random.default_rng(1)
    centres, weights = np.tile([-2.0, 3.0], 500), np.tile([1, 3], 500)
    data = jc.NormalMeanData(rng.normal(centres), 1)
    prior = jc.Mixture([jc.Point(0.0), jc.Normal(centres, 1)], [0.4, 0.6])
    result = screening(stats.norm(centres, 1), weights > 0, 0)
    stored = on_disk({"data": data, "result": result, "prior": prior, "weights": weights}, 1000)
    ax = plot.prior(**stored, null=0, ax=new())
    heights, edges = bars(ax, "Raw means")

    def mixed(spike, scale):
        slab = 0.25 * stats.norm.cdf(edges, -2, scale) + 0.75 * stats.norm.cdf(edges, 3, scale)
        return np.diff(0.4 * spike + 0.6 * slab)

    assert_near(drawn(ax, "Prior").get_ydata(), mixed(edges > 0, 1))
    assert_near(bars(ax, "Predicted raw means")[0], mixed(stats.norm.cdf(edges), 2**0.5))
    np.testing.assert_allclose(
        heights, np.histogram(data.estimate, edges, weights=weights)[0] / 2000
    )
    assert "square-root" in ax.get_ylabel()


def test_rare_events_get_a_log_scale_that_holds_the_zeros():
    rng = np.random.default_rng(2)
    counts = rng.poisson(rng.gamma(0.5, 1e-4, 4000) * 100)
    result = screening(stats.gamma(0.5 + counts, scale=1 / 10_100), counts >= 0, 1e-4)
    data, prior = jc.PoissonData(counts, 100), jc.Gamma(0.5, 1e4)
    ax = plot.prior(data, result, prior=prior, ax=new())
    heights, edges = bars(ax, "Raw rates")
    np.testing.assert_allclose([heights[0], heights.sum()], [np.mean(counts == 0), 1])
    assert_near(bars(ax, "Predicted raw rates")[0][0], stats.nbinom.pmf(0, 0.5, 1 / 1.01))
    assert_near(drawn(ax, "Prior").get_ydata(), np.diff(stats.gamma.cdf(edges, 0.5, scale=1e-4)))
    assert drawn(ax, "Prior").get_ydata().max() < 0.2  # Not squeezed into one bin.
    truncated = plot.prior(data, result, prior=prior, truncation="mixture", ax=new())
    assert truncated.get_legend_handles_labels()[1] == ["Raw rates", "Prior"]


def test_normal_data_show_the_prior_of_the_mean():
    means = np.random.default_rng(3).normal(5, 1.2, 500)
    result = screening(stats.norm(means, 1), np.ones(500, bool), 5, jc.NormalGamma(5, 1, 4, 4))
    ax = plot.prior(jc.NormalData(4, means, 3), result, ax=new())
    heights, edges = bars(ax, "Predicted raw means")
    assert_near(heights, np.diff(stats.t.cdf(edges, 8, 5, 1.25**0.5)))
    assert_near(drawn(ax, "Prior").get_ydata(), np.diff(stats.t.cdf(edges, 8, 5)))


def test_every_plot_of_a_real_screen_of_five_groups():
    data = jc.BinomialData([[2, 90, 14], [310, 0, 0]], [[10, 1000, 400], [2000, 25, 0]])
    prior, figure = jc.Beta(2, 20), Figure()
    result, (first, second, third, fourth) = (
        jc.screen(data, above=0.1, prior=prior),
        figure.subplots(4),
    )
    plot.prior(data, result, above=0.1, prior=prior, ax=first)
    plot.shrinkage(data, result, above=0.1, ax=second)
    plot.top_groups(data, result, above=0.1, labels="abcdef", ax=third)
    plot.discoveries(result, ax=fourth)
    figure.savefig(io.BytesIO(), format="svg")
    raw = [0.2, 0.09, 0.035, 0.155, 0]
    np.testing.assert_allclose(drawn(first, "Raw rates").get_xdata(), raw)
    np.testing.assert_allclose(
        drawn(second, "Raw rate").get_data(), [[10, 1000, 400, 2000, 25], raw]
    )
    np.testing.assert_allclose(drawn(second, "Selected").get_xydata(), [[2000, 312 / 2022]], 1e-6)
    assert [x.get_text() for x in third.get_yticklabels()] == list("dabec")
    ((low, _), (high, _)) = third.collections[0].get_segments()[0]
    np.testing.assert_allclose([low, high], stats.beta.interval(0.95, 312, 1710), 1e-5)
    assert drawn(fourth, "1 at 5%").get_xydata().tolist() == [[0.05, 1]]


@pytest.mark.parametrize("below", [False, True])
def test_slices_give_the_top_groups_and_counts_of_the_whole(monkeypatch, below):
    monkeypatch.setattr("jaxconj.batch.jobs.column.SLICE", 300)
    trials, weights = TRIALS * 10**4, np.arange(4000) % 3
    data, result = binomial(trials, below=below)
    stored = on_disk({"result": result, "weights": weights}, 4000)
    claim = {"below" if below else "above": 0.06}
    ax = plot.top_groups(on_disk(data, 4000), **stored, **claim, count=30, ax=new())
    order = np.lexsort([result.upper if below else -result.lower, result.error_prob])
    expected = [str(row) for row in order if trials[row] and weights[row]][:30]
    assert [x.get_text() for x in ax.get_yticklabels()] == expected
    levels, counts = drawn(plot.discoveries(**stored, fdr=0.03, ax=new()), "Selected").get_data()
    assert 0.03 in levels
    assert counts.tolist() == [weights[result.q_value <= x].sum() for x in levels]


def test_a_q_value_equal_to_the_rate_counts_in_float32():
    q_values = np.float32([0.05, 0.0500001, np.nan, 1])
    result = jc.Screening(None, *[q_values] * 5, q_values <= 0.05, False, None, None)
    assert drawn(plot.discoveries(result, ax=new()), "1 at 5%")


def test_the_sample_finds_rare_rows_and_follows_the_weights(monkeypatch):
    monkeypatch.setattr("jaxconj.batch.jobs.column.SLICE", 700)
    data, result = binomial(TRIALS)
    everyone = reading.Screened(result, data, None).sample()
    assert everyone.rows.tolist() == np.flatnonzero(TRIALS).tolist()
    monkeypatch.setattr(reading, "SAMPLE", 600)
    rows, shares = reading.Screened(result, data, None).sample()
    for size in 10, 50, 1000:  # Every fifth row with data could miss the period of 3.
        assert shares[TRIALS[rows] == size].sum() == pytest.approx(1 / 3, abs=0.06)
    weights = np.where(np.arange(4000) == 2345, 2999, 1)
    rows, shares = reading.Screened(result, data, weights).sample()
    assert shares[rows == 2345] == pytest.approx(0.5, abs=2 / 600)
    assert shares.sum() == pytest.approx(1)
    assert TRIALS[rows].all()


@pytest.mark.parametrize("successes", [0, 5], ids=["none", "all"])
@pytest.mark.parametrize("count", [1, 100])
def test_identical_groups_still_get_a_range(successes, count):
    data = jc.BinomialData(np.full(count, successes), 5)
    posterior = stats.beta(np.full(count, 0.5 + successes), 5.5 - successes)
    result = screening(posterior, np.ones(count, bool), 0.5)
    for prior in jc.Jeffreys(), jc.Beta(1e-9, 1e-9):
        low, high = plot.prior(data, result, prior=prior, ax=new()).get_xlim()
        assert low <= successes / 5 <= high
    low, high = plot.shrinkage(data, result, null=(0.4, 0.6), ax=new()).get_ylim()
    assert low <= successes / 5 <= high


def test_an_outlier_is_counted_but_does_not_set_the_range():
    estimates = np.append(np.random.default_rng(4).normal(size=300), 1e9)
    result = screening(stats.norm(estimates / 2, 0.7), np.ones(301, bool), 0)
    data = jc.NormalMeanData(estimates, 1)
    assert 2 < plot.prior(data, result, prior=jc.Flat(), ax=new()).get_xlim()[1] < 10
    ax = plot.shrinkage(data, result, ax=new())
    assert 2 < ax.get_ylim()[1] < 10
    assert drawn(ax, "Selected").get_label() == "Selected (1 outside)"


def test_labels_stay_text_and_new_axes_come_from_pyplot():
    pyplot.switch_backend("agg")
    data, result = binomial(np.full(4, 100))
    ax = plot.top_groups(data, result, labels=[r"$\frac{$", "日本 a", "a\nb\0\ud800", "x" * 999])
    ax.figure.savefig(io.BytesIO(), format="png")
    pyplot.close(ax.figure)
    labels = {x.get_text() for x in ax.get_yticklabels()}
    assert labels == {r"$\frac{$", "?? a [1]", "a b  ", "x" * 19 + "…"}


def test_bad_arguments_are_named():
    data, result = binomial(np.full(4, 100))
    given = screening(stats.beta(np.ones(4), 1), np.ones(4, bool), 0.5)
    for message, call in {
        "prior must be given": lambda: plot.prior(data, given),
        r"data has shape \(3,\)": lambda: plot.shrinkage(jc.PoissonData([1, 2, 3]), result),
        r"weights has shape \(2,\)": lambda: plot.discoveries(result, weights=[1, 2]),
        "no group with data": lambda: plot.shrinkage(jax.tree.map(np.zeros_like, data), result),
        "labels has 2 items": lambda: plot.top_groups(data, result, labels=["a", "b"]),
        "count is 0": lambda: plot.top_groups(data, result, count=0),
        "at most one of": lambda: plot.shrinkage(data, result, above=0.1, below=0.2),
        "fdr is 5": lambda: plot.discoveries(result, fdr=5),
    }.items():
        with pytest.raises(jc.InputError, match=message):
            call()
    with pytest.raises(TypeError, match="not WaitingTimeData"):
        plot.prior(jc.WaitingTimeData(1, 2), result)
    with pytest.raises(TypeError, match="what screen returned"):
        plot.discoveries(data)


def test_matplotlib_is_needed_only_for_plots():
    code = "import sys; sys.modules['matplotlib'] = None; import jaxconj; print('imported');"
    done = subprocess.run(
        [sys.executable, "-c", code + "import jaxconj.cli.report"], capture_output=True, text=True
    )
    assert done.stdout == "imported\n"
    assert 'pip install ".[plot]"' in done.stderr.splitlines()[-1]
