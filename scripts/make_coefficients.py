"""Print jaxconj/special/coefficients.py. Run `make coefficients` to rewrite that file."""

from collections.abc import Callable
from fractions import Fraction
from math import comb

import mpmath as mp

mp.mp.dps = 50

# Ranges and changes of variable, which the generated module repeats for its readers.
ATANH_REACH = mp.mpf("0.21")
STIRLING_OFFSET = 0.5
MILLS_OFFSET = 4.0


def atanh_tail(w: mp.mpf) -> mp.mpf:
    v = mp.sqrt(w)
    return (mp.atanh(v) - v) / v**3


def log_gamma_remainder(x: mp.mpf) -> mp.mpf:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def digamma_remainder(x: mp.mpf) -> mp.mpf:
    return mp.digamma(x) - mp.log(x) + 1 / (2 * x)


def mills_ratio(x: mp.mpf) -> mp.mpf:
    return mp.ncdf(-x) / mp.npdf(x)


def interpolant(f: Callable, top: float, terms: int) -> list[float]:
    """Chebyshev interpolant on [0, top], in ascending powers."""
    return [float(c) for c in reversed(mp.chebyfit(f, [0, top], terms))]


def reciprocal_interpolant(f: Callable, low: float, offset: float, power: int, terms: int):
    """P such that f(x) = u**power * P(u) for x >= low, where u = 1 / (x + offset)."""
    return interpolant(lambda u: f(1 / u - offset) / u**power, 1 / mp.mpf(low + offset), terms)


def temme_series(orders: int) -> list[list[float]]:
    """Taylor coefficients of u / w, where w w' = u (1 + g w - k w**2) and w'(0) = 1.

    That of u**n sums terms in g**(n - 2 j) k**j, so set g = 1 and carry polynomials in k.
    For a beta with mean p = 1 - q, g = (q - p) sd and k = p q sd**2: as (q - p)**2 = 1 - 4 p q,
    the sum is sd**n (q - p)**(n % 2) times a polynomial in p q, which is what is returned.
    """

    def combine(*products: tuple[Fraction | int, list, list]) -> list:
        total = [Fraction(0)] * (orders // 2 + 1)
        for weight, left, right in products:
            for i, x in enumerate(left):
                for j, y in enumerate(right[: len(total) - i]):
                    total[i + j] += weight * x * y
        return total

    one, k = [1], [0, 1]
    w, square, inverse = [one], [one], [one]  # Series of w / u, its square and its inverse.
    for n in range(1, orders + 1):
        factor = Fraction(2, n + 2)
        damping = [(-factor, k, square[n - 2])] if n > 1 else []
        square.append(combine((factor, w[n - 1], one), *damping))
        cross = [(Fraction(-1, 2), w[i], w[n - i]) for i in range(1, n)]
        w.append(combine((Fraction(1, 2), square[n], one), *cross))
        inverse.append(combine(*((-1, w[i], inverse[n - i]) for i in range(1, n + 1))))

    def in_pq(n: int) -> list[float]:
        half = n // 2
        return [
            float(
                sum(inverse[n][j] * comb(half - j, i - j) * (-4) ** (i - j) for j in range(i + 1))
            )
            for i in range(half + 1)
        ]

    return [in_pq(n) for n in range(orders + 1)]


def show(name: str, meaning: str, make: Callable[[int], list], single: int, double: int):
    print(f"\n# {meaning}\n{name} = {{32: {make(single)}, 64: {make(double)}}}")


def main() -> None:
    print('"""Written by scripts/make_coefficients.py. Ascending powers, keyed by float width."""')
    print(f"\nSTIRLING_OFFSET = {STIRLING_OFFSET}\nMILLS_OFFSET = {MILLS_OFFSET}")
    show(
        "ATANH",
        f"atanh(v) = v + v**3 P(v**2) for |v| <= {ATANH_REACH}.",
        lambda terms: interpolant(atanh_tail, ATANH_REACH**2, terms),
        4,
        8,
    )
    show(
        "LOG_GAMMA",
        "Stirling's remainder is u P(u) for x >= 1, where u = 1 / (x + STIRLING_OFFSET).",
        lambda terms: reciprocal_interpolant(log_gamma_remainder, 1, STIRLING_OFFSET, 1, terms),
        6,
        17,
    )
    show(
        "DIGAMMA",
        "Its derivative is u**2 P(u).",
        lambda terms: reciprocal_interpolant(digamma_remainder, 1, STIRLING_OFFSET, 2, terms),
        7,
        18,
    )
    show(
        "MILLS",
        "Mills' ratio is u P(u) for x >= 0, where u = 1 / (x + MILLS_OFFSET).",
        lambda terms: reciprocal_interpolant(mills_ratio, 0, MILLS_OFFSET, 1, terms),
        12,
        25,
    )
    show(
        "TEMME",
        "Row n is the polynomial in mean (1 - mean) of order n in Temme's expansion.",
        temme_series,
        7,
        14,
    )


if __name__ == "__main__":
    main()
