"""Arrays on an accelerator or across devices, which stay where they are."""

from typing import Any

from jax import Array

from jaxconj.batch.record import is_traced


def stays_in_jax(value: Any) -> bool:
    """Whether NumPy cannot read it in place: it is traced, or not on one CPU device."""
    if not isinstance(value, Array):
        return False
    if is_traced(value):
        return True
    devices: set[Any] = value.sharding.device_set
    return len(devices) > 1 or next(iter(devices)).platform != "cpu"
