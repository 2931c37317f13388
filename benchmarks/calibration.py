"""Coverage and false discoveries of the default screen (and of the best prior alone)."""

import jax
import numpy as np
from scipy import stats
from timing import header, row

import jaxconj as jc

# Groups, the most trials in one, and the prior that the rates are drawn from.
SETTINGS = [
    (5, 200, (4, 36)),
    (12, 200, (40, 160)),
    (30, 5, (8, 8)),
    (100, 1000, (1, 300)),
    (100, 100, (400, 1600)),
    (1000, 1000, (4, 36)),
    (10_000, 1, (2, 2)),
    (100_000, 1000, (4, 36)),
]


def study(groups, most, shapes):
    rng, threshold = np.random.default_rng(0), stats.beta.ppf(0.3, *shapes)
    outcomes = []
    for rates in rng.beta(*shapes, (np.clip(300_000 // groups, 3, 300), groups)):
        trials = rng.integers(max(1, most // 4), most + 1, groups)
        data = jc.BinomialData(rng.binomial(trials, rates), trials)
        default = jc.screen(data, above=threshold)
        for result in default, jc.screen(data, above=threshold, prior=default.fit.prior):
            lower, upper, selected = map(np.asarray, (result.lower, result.upper, result.selected))
            covered = np.mean((lower <= rates) & (rates <= upper))
            outcomes.append((covered, selected.sum(), np.sum(rates[selected] <= threshold)))
    covered, selected, false = np.reshape(outcomes, (-1, 2, 3)).T
    by_screen = (false / np.maximum(selected, 1)).mean(1)
    overall = false.sum(1) / np.maximum(selected.sum(1), 1)
    cells = (f"{ours:.1%} ({plain:.1%})" for ours, plain in (covered.mean(1), by_screen, overall))
    row(f"{groups:,}", most, f"Beta{shapes}", *cells)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    header(
        "Groups", "Most trials", "Rates", "Coverage", "False discovery rate", "False share overall"
    )
    for setting in SETTINGS:
        study(*setting)
