"""NUTS with the groups' rates integrated out, or sampled: numpyro_collapsed.py [GROUPS [DRAWS]]."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import NUTS

import jaxconj as jc


def shapes():
    """The alpha and beta of the rates' prior, whose mean and concentration are unknown."""
    mean = numpyro.sample("mean", dist.Uniform())
    concentration = numpyro.sample("concentration", dist.LogNormal(4, 2))
    return mean * concentration, (1 - mean) * concentration


def collapsed(successes, trials):
    prior, data = jc.Beta(*shapes()), jc.BinomialData(successes, trials)
    numpyro.factor("successes", jc.log_marginal(prior, data).sum())


def collapsed_by_numpyro(successes, trials):
    numpyro.sample("successes", dist.BetaBinomial(*shapes(), trials), obs=successes)


def sampled(successes, trials):
    rates = numpyro.sample("rates", dist.Beta(*shapes()).expand(trials.shape))
    numpyro.sample("successes", dist.Binomial(trials, rates), obs=successes)


def standardised(successes, trials):
    """Each logit is measured from its conditional mode in conditional deviations: no funnel."""
    alpha, beta = shapes()
    hits, misses = alpha + successes, beta + trials - successes
    scales = jnp.sqrt(1 / hits + 1 / misses)
    scores = numpyro.sample("scores", dist.Normal().expand(trials.shape).mask(False))
    logits = jnp.log(hits / misses) + scales * scores
    numpyro.deterministic("rates", jax.nn.sigmoid(logits))
    # The prior, the likelihood and the Jacobian together.
    kernel = hits * logits - (hits + misses) * jax.nn.softplus(logits) + jnp.log(scales)
    numpyro.factor("successes", (kernel - jax.scipy.special.betaln(alpha, beta)).sum())


MODELS = {
    "integrated out by `log_marginal`": collapsed,
    "integrated out by NumPyro's `BetaBinomial`": collapsed_by_numpyro,
    "sampled, standardised": standardised,
    "sampled, as usually written": sampled,
}


def simulate(groups):
    rng = np.random.default_rng(0)
    trials = np.geomspace(10, 1000, groups).astype(int)
    return rng.binomial(trials, rng.beta(4, 96, groups)), trials


def infer(model, successes, trials, draws):
    """Draws of the mean, the concentration and all rates, and the seconds after compiling."""
    kernel, warmup, args = NUTS(model), draws // 2, (successes, trials)

    def step(state, key):
        state = kernel.sample(state, args, {})
        draw = kernel.postprocess_fn(args, {})(state.z)
        if "rates" not in draw:  # Given the prior, they have a conjugate posterior.
            mean, concentration = draw["mean"], draw["concentration"]
            prior = jc.Beta(mean * concentration, (1 - mean) * concentration)
            draw["rates"] = jc.update(prior, jc.BinomialData(*args)).sample(key)
        return state, {name: draw[name] for name in ("mean", "concentration", "rates")}

    def chain(state):
        return jax.lax.scan(step, state, jax.random.split(jax.random.key(1), warmup + draws))[1]

    state = kernel.init(jax.random.key(0), warmup, model_args=args)
    compiled = jax.jit(chain).lower(state).compile()
    start = time.perf_counter()
    found = jax.device_get(compiled(state))
    return {name: x[warmup:] for name, x in found.items()}, time.perf_counter() - start


def row(name, found, seconds):
    """Posterior means with their Monte Carlo errors, and the least effective number of draws."""
    series = found["mean"], found["concentration"], found["rates"][:, 0]
    sizes = [effective_sample_size(x[None]) for x in series]
    cells = [
        f"{x.mean():.{digits}f} ± {x.std() / size**0.5:.{digits}f}"
        for x, size, digits in zip(series, sizes, (5, 1, 4), strict=True)
    ]
    # Draws that alternate about a mean flatter its estimate, so spreads are judged too.
    least = min(*sizes, *(effective_sample_size((x[None] - x.mean()) ** 2) for x in series))
    cells += [f"{least:,.0f}", f"{seconds:.2f}", f"{least / seconds:,.0f}"]
    return f"| {name} | {' | '.join(cells)} |"


def main(groups=2000, draws=1000, names=MODELS):
    print("| Rates | Mean | Concentration | First rate | Effective draws | Seconds | A second |")
    print("| --- " * 7 + "|")
    with jax.enable_x64(True):
        for name in names:
            print(row(name, *infer(MODELS[name], *simulate(groups), draws)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
