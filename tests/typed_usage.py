"""What a user's type checker sees. `make lint` checks this file, and nothing runs it."""

from typing import assert_type

from jax import Array

import jaxconj as jc

beta, counts = jc.Beta(1, 1), jc.BinomialData([1, 2], 5)
assert_type(jc.update(beta, counts + counts), jc.Beta)
assert_type(jc.update(jc.Gamma(1, 1), jc.PoissonData(1)), jc.Gamma)
assert_type(jc.update(jc.NormalGamma(0, 1, 1, 1), jc.NormalData(2, 0.5, 1)), jc.NormalGamma)
assert_type(jc.update(jc.NormalGamma(0, 1, 1, 1), jc.LogNormalData(2, 0, 1)), jc.NormalGamma)
assert_type(jc.update(jc.robustify(beta), counts), jc.Mixture)
assert_type(jc.update(beta, jc.PoissonData(1)), jc.ScalarDistribution)
assert_type(jc.elicit(jc.Gamma, mean=1, sd=2), jc.Gamma)
assert_type(jc.predictive(beta, jc.BinomialData, trials=3).sf(1), Array)
assert_type(jc.log_marginal(beta, counts), Array)
assert_type(jc.screen(counts, above=0.5).selected, Array)
assert_type(jc.compare(beta).prob_best, Array)
assert_type(jc.fit(jc.Beta, counts).model, jc.CovariateModel | None)
