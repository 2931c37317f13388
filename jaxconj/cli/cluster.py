"""The command as one process of many. Each reads the input, and the first writes the results."""

import argparse
import os
from collections.abc import Iterable

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxconj.batch.checks import InputError
from jaxconj.batch.jobs.column import Column


def join(args: argparse.Namespace) -> None:
    given = args.coordinator, args.processes, args.process_id
    if not args.distributed and given == (None, None, None):
        return
    if not args.distributed and None in given:
        args.usage_error("give --coordinator, --processes and --process-id together")
    # JAX's coordinator would otherwise listen on every interface.
    listening = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", args.coordinator)
    try:
        jax.distributed.initialize(*given, coordinator_bind_address=listening)
    except (ValueError, IndexError) as error:
        raise InputError(f"cannot join the other processes: {error}") from error


def leave() -> bool:
    """Lets the others end, and tells whether this process is the one that writes."""
    is_first = jax.process_index() == 0
    jax.distributed.shutdown()
    return is_first


def is_one_cpu() -> bool:
    return [device.platform for device in jax.devices()] == ["cpu"]


def require_one_input(length: int, columns: Iterable[Column]) -> None:
    if jax.process_count() > 1:
        totals = [length, *(column.sum() for column in columns)]
        seen = process_allgather(np.array(totals, float))
        if not np.allclose(seen, seen[0], rtol=1e-12, atol=0, equal_nan=True):
            raise InputError("the processes read different rows; give them all the same input")
