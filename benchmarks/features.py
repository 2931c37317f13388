"""Every public feature as a case that can be timed, beside its peers."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.scipy as jsp
import numpy as np
import peers
from scipy import optimize, special, stats
from scipy.optimize.elementwise import find_root
from workloads import PAIRS

import jaxconj as jc


class Case(NamedTuple):
    """We are function(*args). Peers, by name, take no arguments."""

    function: Callable
    args: tuple
    host: Mapping = MappingProxyType({})
    jitted: Mapping = MappingProxyType({})


class Feature(NamedTuple):
    case: Callable  # Of a workload.
    most: float = 1e7  # Groups, to keep a call under about a second.
    target: float = 2
    traceable: bool = True
    least: int = 10  # Groups for a peer, whose time on fewer would say nothing of that on more.


def jitted(function, *args):
    return partial(jax.jit(function), *jax.device_put(args))


def _marginal(pair, w):
    pair = pair(w)
    return Case(jc.log_marginal, pair.built(), *pair.peers(w.dtype))


def _copy(*arrays):
    return [-x for x in arrays]


def _update(pair, w):
    """Its peer copies arrays like the posterior's."""
    args = pair(w).built()
    like = [np.ones(x.shape, x.dtype) for x in jax.tree.leaves(jax.eval_shape(jc.update, *args))]
    return Case(jc.update, args, jitted={"copy": jitted(_copy, *like)})


def pairs():
    for name, pair in PAIRS.items():
        most = 1e5 if "columns" in name else 1e6 if "categories" in name else 1e7
        yield f"log_marginal: {name}", Feature(partial(_marginal, pair), most)
        if name != "log-normal":
            yield f"update: {name}", Feature(partial(_update, pair), most, target=1 / 1.5)


class Family(NamedTuple):
    """Ours and SciPy's take the same parameters, and `raw` are SciPy's forms with no checks."""

    ours: Callable
    scipy: object
    parameters: Callable
    draw: str = ""  # The method of NumPy's Generator.
    raw: tuple = ()
    most: float = 1e6


def _with_rate(w):
    return w.n, w.rates.clip(max=0.99)


FAMILIES = {
    "Beta": Family(
        jc.Beta, stats.beta, lambda w: w.shapes, "beta", (special.betainc, special.betaincinv), 1e7
    ),
    "Gamma": Family(
        lambda a: jc.Gamma(a, 1),
        stats.gamma,
        lambda w: w.shapes[:1],
        "standard_gamma",
        (special.gammainc, special.gammaincinv),
        1e7,
    ),
    "Normal": Family(
        jc.Normal,
        stats.norm,
        lambda w: (w.noise, w.p),
        "normal",
        (lambda m, s, x: special.ndtr((x - m) / s), lambda m, s, p: m + s * special.ndtri(p)),
        1e7,
    ),
    "StudentT": Family(
        lambda df: jc.StudentT(df, 0, 1),
        stats.t,
        lambda w: w.floats(w.n),
        "standard_t",
        (special.stdtr, special.stdtrit),
    ),
    "InverseGamma": Family(lambda a: jc.InverseGamma(a, 1), stats.invgamma, lambda w: w.shapes[:1]),
    "BetaPrime": Family(lambda a, b: jc.BetaPrime(a, b, 1), stats.betaprime, lambda w: w.shapes),
    "Binomial": Family(jc.Binomial, stats.binom, _with_rate, "binomial"),
    "Poisson": Family(
        jc.Poisson,
        stats.poisson,
        lambda w: w.floats(w.n * w.rates),
        "poisson",
        (lambda rate, k: special.pdtr(k, rate),),
    ),
    "NegativeBinomial": Family(
        lambda a, p: jc.NegativeBinomial(a, 1 / p - 1),
        stats.nbinom,
        lambda w: (w.shapes[0], w.p),
        "negative_binomial",
    ),
    # SciPy sums the masses of these two, so their counts are kept small.
    "BetaBinomial": Family(
        jc.BetaBinomial, stats.betabinom, lambda w: (w.n.clip(max=200), *w.shapes), most=1e4
    ),
    "BetaNegativeBinomial": Family(
        jc.BetaNegativeBinomial,
        stats.betanbinom,
        lambda w: (w.n.clip(max=20), w.shapes[1] + 2, w.shapes[0]),
        most=1e4,
    ),
}


def _method(family, method, w):
    given, scipy = family.parameters(w), family.scipy
    ours = family.ours(*given)
    if method == "sample":
        rng = np.random.default_rng(0)
        host = {"scipy.stats": partial(scipy.rvs, *given, random_state=rng)}
        if family.draw:
            host["NumPy"] = partial(getattr(rng, family.draw), *given)
        return Case(jc.Distribution.sample, (ours, jax.random.key(0)), host)

    discrete, x = isinstance(scipy, stats.rv_discrete), w.p
    if method != "quantile":  # Within a few deviations of the mean.
        moments = w.floats(*scipy.stats(*(np.asarray(x, float) for x in given)))
        mean, variance = (np.nan_to_num(x, posinf=1) for x in moments)
        x = mean + np.sqrt(variance) * w.noise
        x = np.abs(x.round() if discrete else x)
    theirs = {"log_prob": "logpmf" if discrete else "logpdf", "quantile": "ppf"}.get(method, method)
    host = {"scipy.stats": partial(getattr(scipy, theirs), x, *given)}
    if raw := dict(zip(("cdf", "quantile"), family.raw, strict=False)).get(method):
        host["scipy.special"] = partial(raw, *given, x)
    # JAX's incomplete beta and gamma functions are slower than SciPy's, and wrong at large shapes.
    rival = getattr(getattr(jsp.stats, scipy.name, None), theirs, None)
    usable = rival and (method == "log_prob" or scipy is stats.norm)
    rivals = {"jax.scipy": jitted(rival, *w.floats(x, *given))} if usable else {}
    return Case(getattr(jc.ScalarDistribution, method), (ours, x), host, rivals)


def families():
    for name, family in FAMILIES.items():
        for method in ("log_prob", "cdf", "quantile", "sample"):
            most = family.most
            if method == "quantile":
                most = min(most, 1e5 if isinstance(family.scipy, stats.rv_discrete) else 1e6)
            elif method != "cdf":
                most = max(most, 1e6)
            target = 1 if method == "sample" else 2
            yield f"{name}.{method}", Feature(partial(_method, family, method), most, target)


OTHERS = {}


def feature(name, most=1e7, **options):
    def register(case):
        OTHERS[name] = Feature(case, most, **options)
        return case

    return register


@feature("Beta()", target=0)
def _(w):
    return Case(
        jc.Beta,
        tuple(w.shapes),
        {"scipy.stats": partial(stats.beta, *w.shapes)} if w.groups < 100 else {},
    )


@feature("BinomialData()")
def _(w):
    return Case(jc.BinomialData, (w.k, w.n) if w.dtype == "float64" else w.floats(w.k, w.n))


@feature("Beta.mean", target=1 / 1.5)
def _(w):
    host = {"scipy.stats": partial(stats.beta.mean, *w.shapes)}
    rival = {"jitted formula": jitted(lambda a, b: a / (a + b), *w.shapes)}
    return Case(lambda x: x.mean, (jc.Beta(*w.shapes),), host, rival)


@feature("Dirichlet.sample", 1e6, target=1)
def _(w):
    (counts,), rng = PAIRS["multinomial, 4 categories"](w).statistics, np.random.default_rng(0)

    def peer(alpha=counts + 0.5):
        draws = rng.standard_gamma(alpha)
        return draws / draws.sum(-1, keepdims=True)

    args = jc.Dirichlet(counts + 0.5), jax.random.key(0)
    return Case(jc.Distribution.sample, args, {"NumPy": peer})


@feature("NormalData.from_rows, 10 a group", 1e6, target=1)
def _(w):
    ids, x = np.random.default_rng(0).integers(w.groups, size=10 * w.groups), w.normals(10).ravel()

    def peer():
        counts = np.bincount(ids, minlength=w.groups)
        means = np.bincount(ids, x, w.groups) / np.maximum(counts, 1)
        return counts, means, np.bincount(ids, (x - means[ids]) ** 2, w.groups)

    return Case(partial(jc.NormalData.from_rows, num_groups=w.groups), (x, ids), {"NumPy": peer})


def _three(w):
    return jc.Mixture([w.prior, jc.Beta(3 * w.a, w.b), jc.Beta(1, 1)], [0.6, 0.3, 0.1])


def _stacked(mixture):
    return [np.stack([getattr(x, name) for x in mixture.components]) for name in ("alpha", "beta")]


@feature("log_marginal: mixture of 3", 1e6)
def _(w):
    def peer(k, n, a, b, log_weights):
        return jsp.special.logsumexp(log_weights + jsp.stats.betabinom.logpmf(k, n, a, b), 0)

    prior = _three(w)
    arrays = (np.reshape(x, (3, -1)) for x in (*_stacked(prior), prior.log_weights.T))
    rival = {"jax.scipy": jitted(peer, *w.floats(w.k, w.n, *arrays))}
    return Case(jc.log_marginal, (prior, w.data), jitted=rival)


@feature("update: mixture of 3", 1e6)
def _(w):
    return Case(jc.update, (_three(w), w.data))


@feature("Mixture.quantile, 3 betas", 1e6)
def _(w):
    posterior = jc.update(_three(w), w.data)
    (a, b), weights = _stacked(posterior), np.asarray(posterior.weights).T

    def excess(x, rows):
        rows = rows.astype(int)
        return (weights[:, rows] * special.betainc(a[:, rows], b[:, rows], x)).sum(0) - 0.975

    def peer():
        ends = special.betaincinv(a, b, 0.975)
        return find_root(excess, (ends.min(0), ends.max(0)), args=(np.arange(w.groups),)).x

    return Case(lambda x: x.quantile(0.975), (posterior,), {"SciPy": peer})


@feature("Truncated.quantile", 1e5)
def _(w):
    a, b = w.shapes
    (lower,) = w.floats(a / (a + b))

    def peer():
        return special.betainccinv(a, b, special.betaincc(a, b, lower) * (1 - w.p))

    ours = jc.Truncated(jc.Beta(a, b), lower)
    return Case(jc.ScalarDistribution.quantile, (ours, w.p), {"SciPy": peer})


@feature("log_marginal: by quadrature", 1e4)
def _(w):
    prior = jc.LogitScale(jc.Normal(np.log(w.a / w.b), 1))
    return Case(jc.log_marginal, (prior, w.data))


@feature("log_bayes_factor")
def _(w):
    def peer(k, n, a, b):
        return jsp.stats.betabinom.logpmf(k, n, a, b) - jsp.stats.binom.logpmf(k, n, 0.1)

    rival = {"jax.scipy": jitted(peer, *w.floats(w.k, w.n, w.a, w.b))}
    return Case(jc.log_bayes_factor, (w.prior, jc.Point(0.1), w.data), jitted=rival)


@feature("choose_model", 1e6)
def _(w):
    return Case(jc.choose_model, ([w.prior, jc.Point(0.1), jc.Beta(1, 1)], w.data))


@feature("predictive")
def _(w):
    return Case(partial(jc.predictive, data_type=jc.BinomialData, trials=20), (jc.Beta(*w.shapes),))


@feature("conflict_prob", 1e4)
def _(w):
    return Case(jc.conflict_prob, (w.prior, w.data))


@feature("sensitivity")
def _(w):
    return Case(jc.sensitivity, ([w.prior, jc.Beta(1, 1)], w.data))


@feature("robustify", 1e6)
def _(w):
    return Case(jc.robustify, (jc.Beta(*w.shapes),))


@feature("effective_sample_size", 1e4)
def _(w):
    return Case(jc.effective_sample_size, (jc.robustify(jc.Beta(*(x + 1 for x in w.shapes))),))


@feature("elicit", 1e4)
def _(w):
    probs, values = np.array([0.5, 0.9]), np.outer(w.p, [0.3, 0.5]).astype(w.dtype)

    def peer():
        def excess(logs, row):
            return special.betainc(*np.exp(logs), row) - probs

        return [optimize.fsolve(excess, np.log([3, 3 / row[0] - 3]), row) for row in values]

    return Case(lambda x: jc.elicit(jc.Beta, probs=probs, values=x), (values,), {"SciPy": peer})


@feature("fit", least=10**4)
def _(w):
    peer = {"SciPy": lambda: peers.scipy_fit(w.k, w.n, np.abs(peers.moment_start(w.k, w.n)))}
    return Case(partial(jc.fit, jc.Beta), (w.data,), peer)


@feature("fit: 3 components", 1e6, least=10**4)
def _(w):
    peer = {"SciPy": partial(peers.scipy_mixture, w.k, w.n)}
    return Case(partial(jc.fit, jc.Beta, components=3), (w.data,), peer)


@feature("fit: 3 covariates", 1e6, least=10**4)
def _(w):
    x = w.normals(3)
    peer = {"SciPy": partial(peers.scipy_regression, w.k, w.n, x)}
    return Case(lambda data, x: jc.fit(jc.Beta, data, covariates=x), (w.data, x), peer)


def _screen(components, w):
    """The peer always fits one component."""
    peer = {"SciPy": partial(peers.scipy_screen, w.k, w.n, w.threshold)}
    return Case(partial(jc.screen, above=w.threshold, components=components), (w.data,), peer)


feature("screen", 1e6, least=10**4)(partial(_screen, None))
feature("screen: 1 component", least=10**4)(partial(_screen, 1))


@feature("diagnose", 1e4, traceable=False)
def _(w):
    return Case(partial(jc.diagnose, above=w.threshold, components=1), (w.data,))


@feature("hyperposterior", 1e4)
def _(w):
    return Case(lambda data: jc.hyperposterior(jc.Beta, data).weights, (w.data,))


def _tests(w):
    return np.arange(w.groups) // 5


@feature("compare, 5 arms a test", 1e5)
def _(w):
    arms = jc.Beta(*(x.reshape(-1, 5) + 0.5 for x in (w.k, w.n - w.k)))
    return Case(
        jc.compare, (arms,), {"NumPy, 2,000 draws": partial(peers.numpy_loop, w.k, w.n, _tests(w))}
    )


@feature("compare_experiments", 1e4, traceable=False)
def _(w):
    return Case(jc.compare_experiments, (w.data, _tests(w)))


def _contrast(ours, summary, w):
    first, second = w.shapes, w.floats(w.shapes[0] + 1, w.shapes[1] + 2)

    def peer():
        rng = np.random.default_rng(0)
        return summary(*(rng.beta(*shapes, (2000, w.groups)) for shapes in (first, second)))

    return Case(ours, (jc.Beta(*first), jc.Beta(*second)), {"NumPy, 2,000 draws": peer})


def contrasts():
    ends = partial(np.quantile, q=[0.025, 0.975], axis=0)
    for ours, summary, most in [
        (jc.prob_greater, lambda x, y: (x > y).mean(0), 1e4),
        (jc.difference_interval, lambda x, y: ends(x - y), 1e3),
        (jc.ratio_interval, lambda x, y: ends(x / y), 1e3),
    ]:
        yield ours.__name__, Feature(partial(_contrast, ours, summary), most)


FEATURES = dict(pairs()) | dict(families()) | OTHERS | dict(contrasts())
