import csv
import gc
import json
import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Tracing makes millions of objects that last, which the collector would search again and again.
gc.set_threshold(200_000, 50, 100)

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure(config):
    """Workers and commands share compilations, by default in a folder that lasts for this run."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def eps(request):
    """Runs a test in each precision, and gives that precision's rounding unit."""
    with jax.enable_x64(request.param is np.float64):
        yield float(np.finfo(request.param).eps)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data and exact tables in ../shared are absent")
    return SHARED


@pytest.fixture
def answers(shared):
    return {entry["id"]: entry for entry in json.loads((shared / "data/answers.json").read_text())}


@pytest.fixture
def columns(shared):
    def read(name, *wanted):
        with (shared / "data" / name).open() as file:
            rows = list(csv.DictReader(file))
        return [np.array([float(row[column]) for row in rows]) for column in wanted]

    return read
