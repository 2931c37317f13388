"""The options that the commands share."""

import argparse
import codecs
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

COLUMNS = {
    "successes": "successes out of --trials",
    "trials": "trials",
    "count": "events in an --exposure, or observations with a --mean and an --sd",
    "exposure": "exposures; 1 if left out",
    "estimate": "estimates with a known --se",
    "se": "standard errors",
    "mean": "means",
    "sd": "sample standard deviations",
    "value": "raw observations, with --group-by",
}
MEMORY_ROWS = 2**21
# What a command that lacks an option behaves as if it were given.
UNSET = (
    *("components", "grid", "truncation", "strata", "weights", "test", "full_bayes", "id"),
    *("prior", "save_prior", "save_posteriors", "output", "report"),
)


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no text encoding {name!r}") from None
    return codecs.lookup(name).name


def _separator(text: str) -> str:
    if len(text := text.replace("\\t", "\t")) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError("must be one character")
    return text


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def add_command(commands: Any, name: str, summary: str, run: Callable[..., None]) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(run=run, usage_error=parser.error, covariate=[], categories=[])
    parser.set_defaults(**dict.fromkeys(UNSET))
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="CSV, TSV or Parquet; a folder or glob; or -")
    add("--json", action="store_true", help="print the summary as JSON")

    add = parser.add_argument_group("columns of the data").add_argument
    for option, meaning in COLUMNS.items():
        add(f"--{option}", metavar="COL", help=meaning)
    grouping = "sum the raw rows that share this id; repeatable"
    add("--group-by", action="append", default=[], metavar="COL", help=grouping)

    add = parser.add_argument_group("reading, where a file is ambiguous").add_argument
    add("--thousands", choices=[",", ".", "none"], metavar="MARK", help="',' or '.' or none")
    add("--separator", type=_separator, metavar="CHAR", help="if not a comma, tab, ; or |")
    add("--encoding", type=_encoding, default="utf-8", help="such as cp1252 or utf-16 (utf-8)")
    add("--exact-labels", action="store_true", help="labels such as Ab and ab do differ")

    add = parser.add_argument_group("scale").add_argument
    streaming = f"a longer input is streamed from disk ({MEMORY_ROWS:,})"
    add("--memory-rows", type=_positive, default=MEMORY_ROWS, metavar="N", help=streaming)
    add("--distributed", action="store_true", help="join the processes of a Slurm or MPI job")
    add("--coordinator", metavar="HOST:PORT", help="or join these: the first process's address,")
    add("--processes", type=_positive, metavar="N", help="their number,")
    add("--process-id", type=int, metavar="I", help="and this one's place, from 0")
    return parser


def add_prior_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the learnt prior").add_argument
    add("--components", type=int, metavar="K", help="components; by default the data choose")
    add("--grid", type=int, metavar="K", help="a nonparametric prior of K fixed components")
    following = "COL or log(COL), which the mean follows; repeatable"
    add("--covariate", action="append", metavar="COL", help=following)
    add("--strata", metavar="COL", help="labels of the strata, each with its own mean")
    add("--weights", metavar="COL", help="how many groups each row stands for")
    add("--truncation", choices=["component", "mixture"], help="if zero counts are left out")
    add("--save-prior", type=Path, metavar="FILE", help="save it, for a later --prior")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="OUT", help="a .csv, .tsv or .parquet file to write")
    add("--top", type=int, default=10, metavar="N", help="rows to print (10)")
