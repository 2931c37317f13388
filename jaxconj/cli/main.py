"""The `jaxconj` command. It owns its process, so it sets JAX's precision and cache."""

import argparse
import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import jax

from jaxconj.batch.checks import InputError
from jaxconj.batch.jobs import programs


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # As from Python 3.14, for -1e-3.

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxconj: {message} (see {self.prog} --help)\n")


def _configure_process(args: argparse.Namespace) -> None:
    from jaxconj.cli import cluster, traces

    for stop in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
        if signal.getsignal(stop) is signal.SIG_DFL:  # Under nohup it is ignored.
            signal.signal(stop, signal.default_int_handler)  # So that scratch files are removed.
    gc.freeze()  # What was imported need not be searched again, while tracing or at exit.
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not jax.config.jax_compilation_cache_dir:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxconj"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    cluster.join(args)
    folder = jax.config.jax_compilation_cache_dir
    if jax.config.jax_enable_compilation_cache and "://" not in folder and jax.device_count() == 1:
        programs.keeper = traces.Traces(Path(folder, "traces"))


def _fail(message: object) -> NoReturn:
    text = " ".join(str(message).split())
    sys.exit("jaxconj: " + "".join(c if c.isprintable() else "?" for c in text))


def main(argv: Sequence[str] | None = None) -> None:
    try:
        import duckdb

        from jaxconj.cli import compare, fit, screen
    except ImportError as error:
        _fail(f"the command needs the extra cli: install jaxconj with it ({error})")

    parser = _Parser(prog="jaxconj", description="Conjugate Bayesian inference on many groups.")
    parser.add_argument("--version", action="version", version=version("jaxconj"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in screen, compare, fit:
        command.add_command(commands)
    args = parser.parse_args(argv)
    try:
        _configure_process(args)
        args.run(args)
    except BrokenPipeError:  # The reader of the summary has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, RuntimeError, duckdb.Error) as error:
        _fail(error)
    except MemoryError:
        _fail("there is not enough memory; a lower --memory-rows needs less")
    except KeyboardInterrupt:
        _fail("interrupted")
