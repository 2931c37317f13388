"""Remake docs/report.png, the top of a report on simulated data. It needs chromium on the PATH."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync hide-scrollbars force-device-scale-factor=1.25 "
    "window-size=1040,1300"
)
SIZE = (1300, 1372)  # Pixels: the heading and the four plots.

with tempfile.TemporaryDirectory() as name:
    table, page, picture = (Path(name, x) for x in ("experiments.csv", "report.html", "report.png"))
    subprocess.run([sys.executable, ROOT / "examples/simulate.py", table], check=True)
    options = ["--successes=conversions", "--trials=visitors", "--above=0.06", f"--report={page}"]
    subprocess.run([sys.executable, "-m", "jaxconj", "screen", table, *options], check=True)

    flags = [*FLAGS.split(), f"user-data-dir={name}/profile", f"screenshot={picture}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    subprocess.run(["chromium", *(f"--{x}" for x in flags), page], check=True, capture_output=True)
    with Image.open(picture) as whole:
        small = whole.crop((0, 0, *SIZE)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    small.save(ROOT / "docs/report.png", optimize=True)
