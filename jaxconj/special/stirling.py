"""What Stirling's formula leaves out, for x >= 1."""

from jax import Array

from jaxconj.special.coefficients import DIGAMMA, LOG_GAMMA, STIRLING_OFFSET
from jaxconj.special.elementwise import once, polynomial, width


def log_gamma_remainder(x: Array) -> Array:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2."""
    u = once(1 / (x + STIRLING_OFFSET))
    return u * polynomial(LOG_GAMMA[width(x)], u)


def digamma_remainder(x: Array) -> Array:
    """digamma(x) - log x + 1 / (2 x)."""
    u = once(1 / (x + STIRLING_OFFSET))
    return u * u * polynomial(DIGAMMA[width(x)], u)


def digamma_step(x: Array, n: Array) -> Array:
    """digamma(x + n) - digamma(x) - log((x + n) / x)."""
    return n / (x + n) / (2 * x) + (digamma_remainder(x + n) - digamma_remainder(x))
