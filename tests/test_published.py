"""Answers from LearnBayes, Albert's book and RBesT, to their stated digits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import jaxconj as jc

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def entry(answers):
    return lambda name: (answers[name]["inputs"], answers[name]["expected"])


def assert_digits(got, expected, digits=12):
    assert_allclose(np.asarray(got, float), expected, rtol=10.0**-digits, atol=1e-15)


def parameters(mixture):
    return [jax.tree.leaves(part) for part in mixture.components]


def rbest(mix, family):
    keys = ("m", "s") if family is jc.Normal else ("a", "b")
    return jc.Mixture(
        [family(*pair) for pair in zip(*(mix[key] for key in keys), strict=True)], mix["w"]
    )


def assert_rbest(mixture, expected):
    assert_digits([mixture.weights, *np.transpose(parameters(mixture))], list(expected.values()))


@pytest.mark.parametrize("name", ["sleep", "b", "tails"])
def test_beta_select(entry, name):
    given, expected = entry(f"beta_select_{name}")
    prior = jc.elicit(jc.Beta, probs=given["p"], values=given["x"])
    assert_digits([prior.alpha, prior.beta], expected["exact_ab"], 9)


def test_normal_select(entry):
    given, expected = entry("normal_select_iq")
    prior = jc.elicit(jc.Normal, probs=given["p"], values=given["x"])
    assert_digits([prior.loc, prior.scale], [expected["mu"], expected["sigma"]])


def binomial(given):
    return jc.BinomialData(given["successes"], given["successes"] + given["failures"])


def test_sleep(entry):
    given, expected = entry("albert_2_4_sleep")
    posterior = jc.update(jc.Beta(given["a"], given["b"]), binomial(given))
    assert_digits(
        [posterior.sf(0.5), *posterior.interval(0.9)],
        [expected["prob_above_half"], *expected["q05_q95"]],
    )
    given, expected = entry("pbetap_sleep")
    future = jc.predictive(jc.Beta(*given["ab"]), jc.BinomialData, trials=given["n"])
    assert_digits(np.exp(future.log_prob(given["k"])), expected["pmf"])


def test_mixtures(entry):
    given, expected = entry("albert_3_5_mixture_coin")
    posterior = jc.update(
        jc.Mixture([jc.Beta(*x) for x in given["ab"]], given["weights"]), binomial(given)
    )
    assert_digits(
        [posterior.weights, *parameters(posterior)], [expected["weights"], *expected["ab"]]
    )

    given, expected = entry("poisson_gamma_mix_unit")
    data = jc.PoissonData.from_rows(given["counts"], exposure=given["exposures"])
    posterior = jc.update(
        jc.Mixture([jc.Gamma(*x) for x in given["shape_rate"]], given["weights"]), data
    )
    assert_digits(
        [posterior.weights, *parameters(posterior)], [expected["weights"], *expected["shape_rate"]]
    )

    given, expected = entry("normal_normal_mix")
    prior = jc.Mixture([jc.Normal(m, v**0.5) for m, v in given["mean_variance"]], given["weights"])
    posterior = jc.update(prior, jc.NormalMeanData(given["y"], given["sampling_variance"] ** 0.5))
    moments = [[part.mean, part.variance] for part in posterior.components]
    assert_digits([posterior.weights, *moments], [expected["weights"], *expected["mean_variance"]])


@pytest.mark.parametrize("name", ["albert_3_6", "asymmetric"])
def test_point_nulls(entry, name):
    given, expected = entry(f"pbetat_{name}")
    hypotheses, null = [jc.Point(given["p0"]), jc.Beta(*given["ab"])], given["prior_prob_null"]
    assert_digits(
        np.exp(jc.log_bayes_factor(*hypotheses, binomial(given))),
        expected["bf_null_over_alternative"],
    )
    assert_digits(
        jc.choose_model(hypotheses, binomial(given), [null, 1 - null]).prob[0],
        expected["posterior_prob_null"],
    )


def test_hospital(entry):
    given, expected = entry("albert_3_3_hospital_A")
    prior = jc.Gamma(given["shape"], given["rate"])
    future = jc.predictive(prior, jc.PoissonData, exposure=given["exposure"])
    assert_digits(np.exp(future.log_prob(given["k"])), expected["prior_predictive_pmf"])
    posterior = jc.update(prior, jc.PoissonData(given["deaths"], given["exposure"]))
    assert_digits([posterior.shape, posterior.rate], expected["posterior_shape_rate"])
    assert_digits(posterior.quantile([0.025, 0.5, 0.975]), expected["q025_q50_q975"])


def test_iq(entry):
    given, expected = entry("albert_3_4_iq_normal")
    posterior = jc.update(
        jc.Normal(given["prior_mean"], given["prior_sd"]),
        jc.NormalMeanData(given["ybar"], given["se"]),
    )
    assert_digits([posterior.mean, posterior.scale], [expected["mean"], [expected["sd"]] * 3])

    given, expected = entry("albert_3_4_iq_t")
    prior, data = (
        jc.StudentT(given["df"], given["location"], given["scale"]),
        jc.NormalMeanData(given["ybar"], given["se"]),
    )
    posterior = jc.update(prior, data)
    got = [posterior.mean, np.sqrt(posterior.variance), jc.log_marginal(prior, data)]
    assert_digits(got, [expected[f"exact_{key}"] for key in ("mean", "sd", "log_marginal")])


def test_laplace_approximation_for_cancer_mortality(entry, columns):
    data = jc.BinomialData(*columns("cancer_mortality.csv", "deaths", "at_risk"))

    def loss(x):
        prior = jc.Beta(*(jnp.exp(x[1]) * jax.nn.sigmoid(sign * x[0]) for sign in (1, -1)))
        return 2 * jax.nn.softplus(x[1]) - x[1] - jc.log_marginal(prior, data).sum()

    mode = optimize.minimize(jax.jit(jax.value_and_grad(loss)), [-7.0, 6.0], jac=True).x
    _, expected = entry("cancer_mortality_laplace")
    assert_digits(
        [mode, *np.linalg.inv(jax.jit(jax.hessian(loss))(mode))],
        [expected["mode"], *expected["covariance"]],
        2,
    )


FAMILIES = {"map": jc.Beta, "beta": jc.Beta, "gamma": jc.Gamma, "normal": jc.Normal}


@pytest.mark.parametrize("name", FAMILIES)
def test_rbest_summaries(entry, name):
    given, expected = entry(f"rbest_summary_{name}")
    prior, sd = rbest(given["mix"], FAMILIES[name]), given.get("sigma")
    got = [
        prior.mean,
        np.sqrt(prior.variance),
        jc.effective_sample_size(prior, "moment", observation_sd=sd),
    ]
    assert_digits(got, [expected[key] for key in ("mean", "sd", "ess_moment")])
    assert_digits(prior.quantile([0.025, 0.5, 0.975]), expected["exact_quantiles"], 8)
    assert_digits(jc.effective_sample_size(prior, observation_sd=sd), expected["exact_ess_elir"], 8)


@pytest.mark.parametrize("name", ["beta", "gamma", "normal"])
def test_rbest_robustify(entry, name):
    given, expected = entry(f"rbest_robustify_{name}")
    vague = (
        jc.elicit(jc.Normal, mean=given["mean"], sd=given["sigma"], sample_size=given["n"])
        if name == "normal"
        else None
    )
    assert_rbest(
        jc.robustify(rbest(given["mix"], FAMILIES[name]), given["weight"], vague=vague), expected
    )


def test_rbest_posteriors(entry):
    given, expected = entry("rbest_postmix_beta_agree")
    assert_rbest(
        jc.update(rbest(given["mix"], jc.Beta), jc.BinomialData(given["r"], given["n"])), expected
    )
    given, expected = entry("rbest_postmix_gamma")
    assert_rbest(
        jc.update(
            rbest(given["mix"], jc.Gamma), jc.PoissonData(given["total_count"], given["exposure"])
        ),
        expected,
    )
