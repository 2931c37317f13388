"""Fits, screens and comparisons, as a careful user of SciPy and NumPy would write them."""

import numpy as np
from scipy import optimize, special
from scipy.cluster.vq import kmeans2


def moment_start(k, n):
    rates = (k / n)[n >= np.median(n)]
    size = rates.mean() * (1 - rates.mean()) / rates.var() - 1
    return size * rates.mean(), size * (1 - rates.mean())


def scipy_fit(k, n, start):
    """L-BFGS-B on the mean log marginal, with its gradient."""
    k, n = k.astype(float), n.astype(float)
    f = n - k

    def objective(logs):
        a, b = np.exp(logs)
        value = (
            special.gammaln(a + k) + special.gammaln(b + f) - special.gammaln(a + b + n)
        ).mean()
        shared = special.digamma(a + b) - special.digamma(a + b + n).mean()
        slope_a = special.digamma(a + k).mean() - special.digamma(a) + shared
        slope_b = special.digamma(b + f).mean() - special.digamma(b) + shared
        return special.betaln(a, b) - value - constant, -np.array([a * slope_a, b * slope_b])

    # Without its constant the objective is so large that the relative stopping rule ends early.
    constant = (special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(f + 1)).mean()
    return np.exp(optimize.minimize(objective, np.log(start), jac=True, method="L-BFGS-B").x)


def scipy_screen(k, n, threshold):
    a, b = scipy_fit(k, n, moment_start(k, n))
    a, b = a + k, b + (n - k)
    error = special.betainc(a, b, threshold)
    order = np.argsort(error)
    q_value = np.empty_like(error)
    q_value[order] = np.cumsum(error[order]) / np.arange(1, len(k) + 1)
    return a / (a + b), special.betaincinv(a, b, 0.025), special.betaincinv(a, b, 0.975), q_value


def terms(k, f, a, b):
    """The log marginal without its constant, and its slopes in a and b."""
    value = special.gammaln(a + k) + special.gammaln(b + f) - special.gammaln(a + b + k + f)
    shared = special.digamma(a + b) - special.digamma(a + b + k + f)
    slopes = (special.digamma(x + y) - special.digamma(x) + shared for x, y in ((a, k), (b, f)))
    return value - special.betaln(a, b), *slopes


def maximise(objective, start, k, f):
    """L-BFGS-B with exact gradients, on the mean log marginal. Returns the total."""
    constant = np.mean(special.gammaln(k + f + 1) - special.gammaln(k + 1) - special.gammaln(f + 1))

    def loss(x):
        value, slope = objective(x)
        return -value - constant, -slope

    return -optimize.minimize(loss, start, jac=True, method="L-BFGS-B").fun * len(k)


def moments(rates):
    mean = rates.mean()
    return special.logit(mean), np.log(mean * (1 - mean) / rates.var() - 1)


def scipy_mixture(k, n):
    """One start, from k-means on the logits of well-measured groups."""
    k, f = k.astype(float), (n - k).astype(float)

    def objective(x):
        means, sizes, weights = special.expit(x[:3]), np.exp(x[3:6]), special.softmax(x[6:])
        a, b = (means * sizes)[:, None], ((1 - means) * sizes)[:, None]
        logs, in_a, in_b = terms(k, f, a, b)
        logs += np.log(weights)[:, None]
        top = logs.max(0)
        shares = np.exp(logs - top)
        totals = shares.sum(0)
        shares /= totals
        in_a, in_b = ((shares * x).mean(1) for x in (in_a, in_b))
        in_means, in_sizes = (
            sizes * means * (1 - means) * (in_a - in_b),
            a[:, 0] * in_a + b[:, 0] * in_b,
        )
        return np.mean(top + np.log(totals)), np.r_[in_means, in_sizes, shares.mean(1) - weights]

    rates = ((k + 0.5) / (n + 1))[n > np.median(n)][:30_000]
    labels = kmeans2(special.logit(rates), special.logit(np.quantile(rates, [0.1, 0.7, 0.95])))[1]
    parts = np.transpose([moments(rates[labels == label]) for label in range(3)])
    return maximise(objective, np.append(parts, np.log(np.bincount(labels))), k, f)


def scipy_regression(k, n, covariates):
    """From least squares on the logits, with standardised columns."""
    k, f = k.astype(float), (n - k).astype(float)
    design = np.column_stack(
        [np.ones(len(k)), (covariates - covariates.mean(0)) / covariates.std(0)]
    )

    def objective(x):
        means, size = special.expit(design @ x[:-1]), np.exp(x[-1])
        a, b = means * size, (1 - means) * size
        logs, in_a, in_b = terms(k, f, a, b)
        in_means = (a * (1 - means) * (in_a - in_b)) @ design / len(k)
        return logs.mean(), np.append(in_means, np.mean(a * in_a + b * in_b))

    good = n > np.median(n)
    start = np.linalg.lstsq(design[good], np.log((k + 0.5) / (f + 0.5))[good])[0]
    return maximise(objective, np.append(start, moments((k / n)[good])[1]), k, f)


def each_test(k, n, tests):
    rows = np.split(np.argsort(tests, kind="stable"), np.cumsum(np.bincount(tests))[:-1])
    return ((k[own], n[own]) for own in rows)


def numpy_loop(*table, draws=2000):
    rng, results = np.random.default_rng(0), []
    for k, n in each_test(*table):
        rates = rng.beta(k + 0.5, n - k + 0.5, (draws, len(k)))
        wins = np.bincount(rates.argmax(1), minlength=len(k)) / draws
        results.append((wins, rates.max(1).mean() - rates.mean(0)))
    return results
