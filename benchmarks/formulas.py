"""The peers of `log_marginal`: textbook formulas, in JAX and in SciPy, and library functions."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import numpyro.distributions as npd
from scipy import special, stats

JAX = SimpleNamespace(xp=jnp, gammaln=jsp.special.gammaln)
SCIPY = SimpleNamespace(xp=np, gammaln=special.gammaln)


def binomial(m, k, n, a, b):
    gammaln = m.gammaln
    choose = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    prior = gammaln(a + b) - gammaln(a) - gammaln(b)
    return choose + prior + gammaln(a + k) + gammaln(b + n - k) - gammaln(a + b + n)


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
    g, n, s = m.gammaln, k.sum(-1), alpha.sum(-1)
    return (g(alpha + k) - g(k + 1)).sum(-1) + g(n + 1) - g(s + n) + (g(s) - g(alpha).sum(-1))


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


LIBRARY_PEERS = {
    binomial: {
        "jax.scipy": jsp.stats.betabinom.logpmf,
        "NumPyro": lambda k, n, a, b: npd.BetaBinomial(a, b, n, validate_args=False).log_prob(k),
    },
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
SCIPY_STATS = {
    binomial: stats.betabinom.logpmf,
    poisson: lambda k, t, a, b: stats.nbinom.logpmf(k, a, b / (b + t)),
    negative_binomial: stats.betanbinom.logpmf,
    multinomial: lambda k, alpha: stats.dirichlet_multinomial.logpmf(k, alpha, k.sum(-1)),
    normal_mean: lambda y, se, loc, scale: stats.norm.logpdf(y, loc, np.hypot(se, scale)),
}


def marginal_peers(formula, arguments, dtype):
    """Those on the host, and the jitted ones, each with its arguments ready."""
    host = [np.asarray(x, dtype) for x in arguments]
    device = [jnp.asarray(x) for x in host]
    on_host = {"SciPy formula": partial(formula, SCIPY, *host)}
    if formula in SCIPY_STATS:
        on_host["scipy.stats"] = partial(SCIPY_STATS[formula], *host)
    jitted = {"jitted formula": partial(formula, JAX), **LIBRARY_PEERS.get(formula, {})}
    return on_host, {name: partial(jax.jit(peer), *device) for name, peer in jitted.items()}
