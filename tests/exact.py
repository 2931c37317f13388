"""Independent answers from mpmath, and the error measure that tests hold results to."""

import mpmath as mp
import numpy as np

mp.mp.dps = 100


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_choose(k, f):
    return mp.loggamma(k + f + 1) - mp.loggamma(k + 1) - mp.loggamma(f + 1)


def beta_binomial(a, b, k, f):
    return log_choose(k, f) + log_beta(a + k, b + f) - log_beta(a, b)


def binomial(k, f, x):
    return log_choose(k, f) + k * mp.log(x) + f * mp.log1p(-x)


def beta_log_prob(a, b, x):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def _lentz(head, terms):
    value, c, d, settled = head, head, 0, 0
    for numerator, denominator in terms:
        c, d = denominator + numerator / c, 1 / (denominator + numerator * d)
        value *= c * d
        settled = settled + 1 if abs(c * d - 1) < 1e-50 else 0
        if settled > 1:
            return value
    raise ArithmeticError("the fraction did not converge")


def beta_log_cdf(a, b, x):
    """DLMF 8.17.22, as mpmath's own series stalls at large shapes."""
    if x > (a + 1) / (a + b + 2):
        return mp.log(-mp.expm1(beta_log_cdf(b, a, 1 - x)))

    def terms():
        for m in range(10**6):
            yield -(a + m) * (a + b + m) * x, a + 2 * m + 1
            yield (m + 1) * (b - m - 1) * x, a + 2 * m + 2

    return beta_log_prob(a, b, x) + mp.log(x * (1 - x) / _lentz(a, terms()))


def beta_log_sf(a, b, x):
    return beta_log_cdf(b, a, 1 - x)


def slope(function, index):
    """The derivative in one argument, by a difference far below float64's resolution."""

    def derivative(*args):
        args = [mp.mpf(x) for x in args]
        step = abs(args[index]) * mp.mpf("1e-14")
        ends = [function(*args[:index], args[index] + h, *args[index + 1 :]) for h in (step, -step)]
        return (ends[0] - ends[1]) / (2 * step)

    return derivative


def error_units(got, function, args, eps, floor=1):
    """The error over what rounding the result and each argument would cause."""
    args = [mp.mpf(float(x)) for x in args]
    value, nudge = function(*args), mp.mpf("1e-12")
    moved = (function(*args[:i], x * (1 - nudge), *args[i + 1 :]) for i, x in enumerate(args))
    condition = sum(abs(other - value) for other in moved) / nudge
    return float(abs(float(got) - value) / (eps * (max(floor, abs(value)) + condition)))


def assert_exact(got, function, args, eps, units=32, floor=1):
    rows = np.broadcast_arrays(np.asarray(got), *args)
    for value, *row in zip(*(x.ravel() for x in rows), strict=True):
        error = error_units(value, function, row, eps, floor)
        assert error <= units, f"{value} is {error:.3g} units off at {row}"


def log_uniform(rng, low, high, size):
    """Exact in float32, so that both precisions are asked the same question."""
    return single(np.exp(rng.uniform(np.log(low), np.log(high), size)))


def single(x):
    return np.asarray(x, np.float32).astype(float)
