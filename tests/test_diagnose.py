import numpy as np
import pytest

import jaxconj as jc


def simulate(rates_of, groups=4000):
    rng = np.random.default_rng(0)
    n = np.exp(rng.uniform(np.log(20), np.log(2000), groups)).astype(int)
    return jc.BinomialData(rng.binomial(n, rates_of(rng, n)), n), n


def test_a_right_model_passes(x64):
    found = jc.diagnose(simulate(lambda rng, n: rng.beta(16, 144, n.size))[0], above=0.1)
    assert found.warnings == []
    assert found.rank_shares == pytest.approx(0.1, abs=0.02)
    assert abs(found.split.claimed - found.split.realised) < 3 * found.split.se
    assert found.alternatives["wider"].gained > 0
    assert found.alternatives["narrower"].lost > 0
    assert 0 < found.robust.sum() < found.screening.selected.sum()


def test_a_trend_is_named_and_its_covariate_cures_it(x64):
    data, n = simulate(lambda rng, n: rng.beta(4 * n**0.25, 144))
    assert "rises with trials; add log(trials)" in str(jc.diagnose(data, above=0.1))
    assert jc.diagnose(data, above=0.1, covariates=np.log(n), components=1).warnings == []


def test_one_beta_misfits_two_populations(x64):
    data, _ = simulate(lambda rng, n: rng.choice([0.05, 0.15], n.size, p=[0.8, 0.2]))
    assert "try more components" in jc.diagnose(data, above=0.1, components=1).warnings[0]


def test_splitting_exposes_a_prior_that_is_too_wide(x64):
    def rates(rng, n):
        return np.where(n > 500, rng.beta(2, 18, n.size), 0.1)

    found = jc.diagnose(simulate(rates)[0], above=0.1, components=1)
    assert found.split.realised < found.split.claimed - 3 * found.split.se
