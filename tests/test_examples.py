"""The examples that join jaxconj to other libraries, at small sizes."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats

EXAMPLES = Path(__file__).parents[1] / "examples"


def table(text):
    rows = (line.strip("| ").split(" | ") for line in text.splitlines()[2:])
    return {name: cells for name, *cells in rows}


def exact_moments(successes, trials):
    """The means and deviations of the mean, the concentration and the first rate, on a grid."""
    mean, log_size = np.meshgrid(np.linspace(0.02, 0.07, 60), np.linspace(2, 10, 100))
    size = np.exp(log_size)
    alpha, beta = mean * size, (1 - mean) * size
    logs = stats.betabinom.logpmf(successes, trials, alpha[..., None], beta[..., None]).sum(-1)
    weights = special.softmax(logs + stats.norm.logpdf(log_size, 4, 2))
    first = stats.beta(alpha + successes[0], beta + trials[0] - successes[0])
    values, within = np.array([mean, size, first.mean()]), [0, 0, (weights * first.var()).sum()]
    means = (weights * values).sum((1, 2))
    return means, np.sqrt((weights * values**2).sum((1, 2)) - means**2 + within)


@pytest.mark.parametrize("model", ["collapsed", "standardised"])
def test_numpyro_finds_the_exact_posterior(x64, capsys, model):
    example = runpy.run_path(str(EXAMPLES / "numpyro_collapsed.py"))
    (name,) = (name for name, x in example["MODELS"].items() if x.__name__ == model)
    example["main"](100, 2000, [name])
    *estimates, effective, _, _ = table(capsys.readouterr().out)[name]
    found, errors = np.array([cell.split(" ± ") for cell in estimates], float).T
    means, deviations = exact_moments(*example["simulate"](100))
    assert (abs(found - means) < 4 * errors).all()
    assert (errors < deviations / 15).all()
    assert int(effective.replace(",", "")) > 200


def test_the_other_numpyro_models_have_the_same_density(x64):
    example = runpy.run_path(str(EXAMPLES / "numpyro_collapsed.py"))
    successes, trials = data = example["simulate"](5)
    point = {"mean": 0.05, "concentration": 80.0, "rates": np.linspace(0.02, 0.06, 5)}

    def density(model):
        return jax.jit(lambda point: log_density(example[model], data, {}, point)[0])(point)

    conditional = stats.beta.logpdf(point["rates"], 4 + successes, 76 + trials - successes).sum()
    assert density("collapsed_by_numpyro") == pytest.approx(density("collapsed"))
    assert density("sampled") == pytest.approx(density("collapsed") + conditional)


def test_the_network_beats_a_shared_prior_on_new_groups(capsys):
    runpy.run_path(str(EXAMPLES / "optax_prior.py"))["main"](20_000, 600)
    found = table(capsys.readouterr().out.replace("%", ""))
    shared, network, true = (np.array(found[x], float) for x in ("shared", "network", "true"))
    assert shared[0] + 0.9 * (true[0] - shared[0]) < network[0] < true[0]
    assert network[1] < 0.8 * shared[1]
    assert 94 < network[2] < 96
