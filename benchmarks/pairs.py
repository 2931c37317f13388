"""Every pair's log marginal, gamma and t tails and quantiles, and mixtures, at 1e6 groups.

A log marginal's peers are its textbook formula, in jitted JAX and in SciPy, and the library
functions that exist for it. Exits 1 if a target is missed.
"""

import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import numpyro.distributions as npd
from scipy import special
from timing import Table, header, row, seconds

import jaxconj as jc

GROUPS = 10**6
LIBRARIES = {
    "jitted formula": SimpleNamespace(xp=jnp, gammaln=jsp.special.gammaln),
    "SciPy formula": SimpleNamespace(xp=np, gammaln=special.gammaln),
}


def gamma_evidence(m, a, b, k, t):
    return a * m.xp.log(b) - m.gammaln(a) + m.gammaln(a + k) - (a + k) * m.xp.log(b + t)


def poisson(m, k, t, a, b):
    return gamma_evidence(m, a, b, k, t) + k * m.xp.log(t) - m.gammaln(k + 1)


def negative_binomial(m, f, r, a, b):
    g = m.gammaln
    return (
        g(f + r)
        - g(r)
        - g(f + 1)
        + g(a + r)
        + g(b + f)
        - g(a + b + r + f)
        + (g(a + b) - g(a) - g(b))
    )


def multinomial(m, k, alpha):
    g, n, s = m.gammaln, k.sum(-1), alpha.sum()
    return (g(alpha[None] + k) - g(k + 1)).sum(-1) + g(n + 1) - g(s + n) + (g(s) - g(alpha).sum())


def waiting_time(m, k, t, a, b):
    return gamma_evidence(m, a, b, k, t)


def normal_mean(m, y, se, loc, scale):
    variance = se**2 + scale**2
    return -((y - loc) ** 2 / variance + m.xp.log(2 * np.pi * variance)) / 2


def normal_precision(m, n, squares, a, b):
    return gamma_evidence(m, a, b, n / 2, squares / 2) - n * (float(np.log(2 * np.pi)) / 2)


def normal(m, n, mean, squares, loc, strength, a, b):
    squares = squares + strength * n / (strength + n) * (mean - loc) ** 2
    return normal_precision(m, n, squares, a, b) - m.xp.log1p(n / strength) / 2


def log_normal(m, n, mean, *rest):
    return normal(m, n, mean, *rest) - n * mean


def log_diagonal(m, matrices):
    return m.xp.log(m.xp.diagonal(m.xp.linalg.cholesky(matrices), axis1=-2, axis2=-1))


def regression(m, n, products, loc, strength, a, b):
    """One Cholesky factor gives both the determinant and the residual."""
    rows = m.xp.concatenate([m.xp.eye(len(loc), dtype=loc.dtype), loc[:, None]], 1)
    logs = log_diagonal(m, products + (rows.T @ strength @ rows)[None])
    volume = log_diagonal(m, strength).sum() - logs[:, :-1].sum(-1)
    return normal_precision(m, n, m.xp.exp(2 * logs[:, -1]), a, b) + volume


def multivariate_normal(m, n, mean, scatter, loc, strength, df, prior_scatter):
    d, gap = len(loc), mean - loc[None]
    cross = (strength * n / (strength + n))[:, None, None] * gap[:, :, None] * gap[:, None, :]
    after = log_diagonal(m, prior_scatter[None] + scatter + cross).sum(-1)
    gammas = sum(m.gammaln((df + n - j) / 2) - m.gammaln((df - j) / 2) for j in range(d))
    volume = df * log_diagonal(m, prior_scatter).sum() - (df + n) * after
    return gammas + volume - d / 2 * (m.xp.log1p(n / strength) + n * float(np.log(np.pi)))


def workloads(rng):
    """Name: the formula, the data type, its arguments, the family and its parameters."""
    n = np.exp(rng.uniform(np.log(2), np.log(1e7), GROUPS)).round()
    rates, mean = rng.gamma(2.3, 1 / 30.7, GROUPS), rng.normal(size=GROUPS)
    squares, shapes = rng.chisquare(n - 1) * rates, (2.3, 30.7)
    alpha, normal_gamma = np.array([0.7, 2.3, 8.1, 4.4]), (0.1, 2.0, *shapes)
    x = rng.normal(size=(GROUPS, 8, 4))
    scatter = np.einsum("gij,gik->gjk", x[..., :3], x[..., :3])
    matrix = np.eye(3) + 0.2
    return {
        "Poisson": (poisson, jc.PoissonData, (rng.poisson(rates * n), n), jc.Gamma, shapes),
        "negative binomial": (
            negative_binomial,
            jc.NegativeBinomialData,
            (rng.poisson(n / rates), n),
            jc.Beta,
            shapes,
        ),
        "multinomial, 4 categories": (
            multinomial,
            jc.MultinomialData,
            (rng.multinomial(n.astype(int), rng.dirichlet(alpha, GROUPS)),),
            jc.Dirichlet,
            (alpha,),
        ),
        "waiting time": (
            waiting_time,
            jc.WaitingTimeData,
            (n, rng.gamma(n) / rates),
            jc.Gamma,
            shapes,
        ),
        "normal mean": (normal_mean, jc.NormalMeanData, (mean, n**-0.5), jc.Normal, (0.1, 2.0)),
        "normal precision": (
            normal_precision,
            jc.NormalPrecisionData,
            (n, squares),
            jc.Gamma,
            shapes,
        ),
        "normal": (normal, jc.NormalData, (n, mean, squares), jc.NormalGamma, normal_gamma),
        "log-normal": (
            log_normal,
            jc.LogNormalData,
            (n, mean, squares),
            jc.NormalGamma,
            normal_gamma,
        ),
        "regression, 3 columns": (
            regression,
            jc.RegressionData,
            (x[..., :3], x[..., 3]),
            jc.MultivariateNormalGamma,
            (alpha[:3], matrix, *shapes),
        ),
        "multivariate normal, 3 columns": (
            multivariate_normal,
            jc.MultivariateNormalData,
            (n, x[:, 0, :3], scatter),
            jc.NormalInverseWishart,
            (alpha[:3], 2.0, 6.0, matrix),
        ),
    }


LIBRARY_PEERS = {
    poisson: {
        "NumPyro": lambda k, t, a, b: npd.GammaPoisson(a, b / t, validate_args=False).log_prob(k),
        "jax.scipy": lambda k, t, a, b: jsp.stats.nbinom.logpmf(k, a, b / (b + t)),
    },
    multinomial: {
        "NumPyro": lambda k, alpha: npd.DirichletMultinomial(
            alpha, k.sum(-1), validate_args=False
        ).log_prob(k)
    },
    normal_mean: {
        "jax.scipy": lambda y, se, loc, scale: jsp.stats.norm.logpdf(
            y, loc, jnp.sqrt(se**2 + scale**2)
        )
    },
}


def log_marginal(table, dtype, name, formula, data_type, statistics, family, parameters):
    data, prior = data_type(*statistics), family(*parameters)
    if formula is regression:  # Peers get their sufficient statistics ready-made too.
        statistics = data.count, np.einsum("gij,gik->gjk", data.root, data.root)
    host = [np.asarray(x, dtype) for x in (*statistics, *parameters)]
    device = [jnp.asarray(x) for x in host]
    jitted = {
        "jitted formula": partial(formula, LIBRARIES["jitted formula"]),
        **LIBRARY_PEERS.get(formula, {}),
    }
    peers = {peer: partial(jax.jit(function), *device) for peer, function in jitted.items()}
    peers["SciPy formula"] = partial(formula, LIBRARIES["SciPy formula"], *host)
    # Everyone is called as one jitted function of ready arguments.
    ours = partial(jax.jit(jc.log_marginal), prior, data)
    table.add(f"log marginal: {name}", dtype, 2, ours, peers, rounds=3)
    if dtype == "float64":
        np.testing.assert_allclose(ours(), peers["SciPy formula"](), rtol=1e-6, atol=1e-4)


def tails(table, dtype, rng):
    shape = np.exp(rng.uniform(0, np.log(1e7), GROUPS)).astype(dtype)
    x, t, p = (
        rng.gamma(shape).astype(dtype),
        rng.standard_t(shape).astype(dtype),
        np.asarray(0.975, dtype),
    )
    gamma, student = jc.Gamma(shape, 1), jc.StudentT(shape, 0, 1)
    cdf = jax.jit(lambda distribution, x: distribution.cdf(x))
    table.add(
        "gamma tail",
        dtype,
        3,
        partial(cdf, gamma, jnp.asarray(x)),
        {"SciPy": lambda: special.gammainc(shape, x)},
    )
    table.add(
        "t tail",
        dtype,
        3,
        partial(cdf, student, jnp.asarray(t)),
        {"SciPy": lambda: special.stdtr(shape, t)},
    )
    table.add(
        "gamma quantile",
        dtype,
        5,
        lambda: gamma.quantile(p),
        {"SciPy": lambda: special.gammaincinv(shape, p)},
        3,
    )
    table.add(
        "t quantile",
        dtype,
        5,
        lambda: student.quantile(p),
        {"SciPy": lambda: special.stdtrit(shape, p)},
        3,
    )


def mixtures(rng):
    print()
    header(
        "Components",
        "`log_marginal`, compiling, s",
        "Over K single ones",
        "`update`, compiling, s",
        "Over K single updates with marginals",
    )
    n = np.exp(rng.uniform(0, np.log(1e7), GROUPS)).astype(int)
    data = jc.BinomialData(rng.binomial(n, rng.beta(2.3, 30.7, GROUPS)), n)

    def cost(verbs, priors):
        return min(
            seconds(lambda: [verb(p, data) for p in priors for verb in verbs]) for _ in range(5)
        )

    for count in (2, 8, 32):
        parts = [jc.Beta(1.5 + index, 30.7) for index in range(count)]
        mixture, cells = jc.Mixture(parts), []
        for verbs in [jc.log_marginal], [jc.update, jc.log_marginal]:
            first = seconds(partial(verbs[0], mixture, data))
            best = cost(verbs[:1], [mixture])
            cells += [f"{first - best:.1f}", f"{best / cost(verbs, parts):.2f}"]
        row(count, *cells)


def main(only):
    table = Table()
    cases = workloads(np.random.default_rng(0))
    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            for name, case in cases.items():
                if only in name:
                    log_marginal(table, dtype, name, *case)
            if only in "tails":
                tails(table, dtype, np.random.default_rng(1))
    if only in "mixtures":
        with jax.enable_x64(True):
            mixtures(np.random.default_rng(2))
    table.finish()


if __name__ == "__main__":
    main("".join(sys.argv[1:]))
