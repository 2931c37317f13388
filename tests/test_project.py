"""The docs' examples, the layers and the exact tables."""

import ast
import doctest
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["special", "batch", "distributions", "likelihoods", "priors", "decisions"]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>>" in path.read_text()
]
TABLES = [
    "beta_binomial",
    "beta_cdf",
    "beta_quantile",
    "gamma_poisson",
    "gamma_cdf",
    "gamma_quantile",
    "student_t_cdf",
    "dirichlet_multinomial",
    "normal_gamma",
    "beta_greater",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs(page):
    text = page.read_text().replace("```", "")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    with np.printoptions(precision=3):
        assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/make_reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text() == page, "run make reference"


@pytest.mark.parametrize("layer", LAYERS)
def test_the_core_imports_only_jax_numpy_and_lower_layers(layer):
    allowed = {"jax", "numpy", *sys.stdlib_module_names}
    allowed |= {f"jaxconj.{lower}" for lower in LAYERS[: LAYERS.index(layer) + 1]}
    for path in (ROOT / "jaxconj" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parts = (getattr(node, "module", None) or node.names[0].name).split(".")
                assert ".".join(parts[: 1 + (parts[0] == "jaxconj")]) in allowed, path


@pytest.mark.parametrize("table", TABLES)
def test_exact_tables(shared, table):
    done = subprocess.run(
        [sys.executable, shared / "accuracy/check.py", table], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
