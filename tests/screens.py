"""Screens made with SciPy alone, which compile nothing, and columns that act as if on disk."""

import jax
import numpy as np
from scipy import stats

import jaxconj as jc


def screening(posterior, has_data, threshold, prior=None, below=False, fdr=0.05):
    """From a frozen SciPy distribution of each group's parameter."""
    error = posterior.sf(threshold) if below else posterior.cdf(threshold)
    ranked = np.sort(error[has_data])
    counts = np.searchsorted(ranked, error, "right").clip(1)
    q_value = np.where(
        has_data, np.append(0, np.cumsum(ranked)).take(counts, mode="clip") / counts, 1
    )
    fit = prior and jc.Fit(prior, np.zeros(()), jc.FitStatus.CONVERGED, 1, {}, {})
    columns = posterior.mean(), *posterior.interval(0.95), error, q_value, q_value <= fdr
    return jc.Screening(None, *columns, np.False_, fit, None)


def binomial(trials, alpha=4.0, beta=96.0, threshold=0.06, **options):
    """The data, and their screen under the true prior."""
    rng = np.random.default_rng(0)
    successes = rng.binomial(trials, rng.beta(alpha, beta, trials.shape))
    posterior = stats.beta(alpha + successes, beta + trials - successes)
    result = screening(posterior, trials > 0, threshold, jc.Beta(alpha, beta), **options)
    return jc.BinomialData(successes, trials), result


class Column:
    """Allows only what a column on disk does. It repeats its values to any length."""

    longest_read = 2**20

    def __init__(self, values, length):
        self._values = np.asarray(values)
        self.shape, self.dtype = (length, *values.shape[1:]), values.dtype

    def __len__(self):
        return self.shape[0]

    def __array__(self, *args, **kwargs):
        raise AssertionError("a whole column was read")

    def __getitem__(self, rows):
        if isinstance(rows, slice):
            assert rows.step is None
            rows = np.arange(rows.start, rows.stop)
        assert rows.dtype.kind == "i"
        assert len(rows) <= self.longest_read
        assert (np.diff(rows, prepend=-1, append=len(self)) > 0).all()
        return self._values.take(rows % len(self._values), 0)


def on_disk(tree, count, repeats=1):
    def stored(x):
        return Column(x, count * repeats) if np.shape(x)[:1] == (count,) else x

    return jax.tree.map(stored, tree)
