"""Coverage and false discoveries of the default screen, and of one plugged-in beta.

Exits 1 if the default misses a target.
"""

import argparse

import jax
import numpy as np
from scipy import special
from timing import header, row

import jaxconj as jc

COVERAGE, FALSE_SHARE, LONG_LIST = (0.92, 0.99), (0.035, 0.065), 1000


def either(rng, share, first, second):
    return np.where(rng.random(np.shape(second)) < share, first, second)


# How rates are drawn, then a threshold near their bulk and one far from it.
TRUTHS = {
    "one population": (lambda rng, n: rng.beta(16, 144, n), 0.1, 0.14),
    "two populations": (
        lambda rng, n: either(rng, 0.8, rng.beta(20, 380, n), rng.beta(30, 170, n)),
        0.055,
        0.16,
    ),
    "spiked": (lambda rng, n: either(rng, 0.8, 0.1, rng.beta(4, 36, n)), 0.1, 0.15),
    "heavy-tailed": (lambda rng, n: special.expit(-2.2 + 0.25 * rng.standard_t(3, n)), 0.1, 0.18),
}


def outcomes(rng, groups, draw, thresholds):
    """For each threshold and method: the share covered, the claims and the false ones."""
    rates, trials = draw(rng, groups), np.exp(rng.uniform(np.log(20), np.log(2000), groups)).round()
    data = jc.BinomialData(rng.binomial(trials.astype(int), rates), trials)
    plain = jc.fit(jc.Beta, data).prior
    for threshold in thresholds:
        for prior in None, plain:
            result = jc.screen(data, above=threshold, prior=prior)
            lower, upper, selected = map(np.asarray, (result.lower, result.upper, result.selected))
            covered = np.mean((lower <= rates) & (rates <= upper))
            yield covered, selected.sum(), np.sum(rates[selected] <= threshold)


def study(name, groups, seed):
    draw, *thresholds = TRUTHS[name]
    rng, screens = np.random.default_rng(seed), np.clip(60_000 // groups, 1, 200)
    table = [list(outcomes(rng, groups, draw, thresholds)) for _ in range(screens)]
    covered, claims, false = np.reshape(table, (screens, 2, 2, 3)).transpose(3, 0, 1, 2)
    coverage, lengths = covered.mean((0, 1)), claims.mean(0)[:, 0]
    shares = (false / np.maximum(claims, 1)).mean(0)
    cells = [f"{ours:.1%} ({plain:.1%})" for ours, plain in (coverage, *shares)]
    row(name, f"{groups:,}", *cells, " and ".join(f"{x:,.0f}" for x in lengths))
    judged = shares[lengths >= LONG_LIST, 0]
    return COVERAGE[0] <= coverage[0] <= COVERAGE[1] and all(
        FALSE_SHARE[0] <= share <= FALSE_SHARE[1] for share in judged
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = [5, 12, 100, 1000, 20_000, 10**6]
    parser.add_argument("--groups", type=int, nargs="+", default=sizes)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    header("Rates", "Groups", "Coverage", "False, near", "False, far", "Claims")
    missed = [
        f"{name} ({groups:,})"
        for name in TRUTHS
        for groups in args.groups
        if not study(name, groups, args.seed)
    ]
    if missed:
        raise SystemExit("Off target: " + ", ".join(missed))


if __name__ == "__main__":
    main()
