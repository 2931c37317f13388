"""Labels that say which groups belong together."""

from typing import Any

import numpy as np

from jaxconj.batch.checks import InputError, require
from jaxconj.batch.frames import on_host


def numbered(field: str, given: Any) -> np.ndarray:
    """Each label's place among the different ones, in their sorted order."""
    labels = np.asarray(on_host(given))
    try:
        require(field, labels, np.not_equal(labels, None) & (labels == labels), "a label")
        labels = labels.astype(str) if labels.dtype == object else labels
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError("must hold one number or text for each group", field) from error
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
