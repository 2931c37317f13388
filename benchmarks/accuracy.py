"""The table of docs/accuracy.md: worst errors on exact cases, beside SciPy's and JAX's own."""

import argparse
import importlib
import sys
import warnings
from pathlib import Path

import jax
import jax.scipy as jsp
import numpy as np
from scipy import stats
from timing import describe_machine, header, row

EXACT = Path(__file__).parents[2] / "shared/accuracy"
TITLES = {
    "beta_binomial": "Beta-binomial",
    "beta_cdf": "Beta",
    "beta_quantile": "Beta",
    "gamma_poisson": "Gamma-Poisson",
    "gamma_cdf": "Gamma",
    "gamma_quantile": "Gamma",
    "student_t_cdf": "Student t",
    "dirichlet_multinomial": "Dirichlet-multinomial",
    "normal_gamma": "Normal-gamma",
    "beta_greater": "Two betas",
}
QUANTITIES = {
    "log marginal": ["log_marginal"],
    "gradient": ["d_alpha", "d_beta", "d_shape", "d_rate"],
    "log density": ["log_pdf"],
    "log tails": ["log_cdf", "log_sf"],
    "quantile": ["x"],
    "`prob_greater`": ["prob"],
    "expected loss": ["expected_loss"],
}
FAMILIES = {"beta": ("beta", "alpha", "beta"), "gamma": ("gamma", "shape"), "student": ("t", "df")}


def marginal(library, name, t, first, second):
    if name == "beta_binomial":
        return library.betabinom.logpmf(t["successes"], t["trials"], first, second)
    return library.nbinom.logpmf(t["count"], first, second / (second + t["exposure"]))


def peer(library, name, t):
    """Whatever scipy.stats or jax.scipy.stats has of a table's outputs."""
    if name in ("beta_binomial", "gamma_poisson"):
        fields = ("alpha", "beta") if name == "beta_binomial" else ("shape", "rate")
        prior = [t[field] for field in fields]
        found = {"log_marginal": marginal(library, name, t, *prior)}
        if library is jsp.stats:
            slopes = jax.grad(lambda *x: marginal(library, name, t, *x).sum(), (0, 1))(*prior)
            found |= {f"d_{field}": x for field, x in zip(fields, slopes, strict=True)}
        return found
    if name == "dirichlet_multinomial" and library is stats:
        alpha, counts = (np.stack([t[f"{x}{i}"] for i in range(4)], 1) for x in ("alpha", "count"))
        return {"log_marginal": stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum(1))}
    if not name.endswith(("cdf", "quantile")):
        return {}
    family, *fields = FAMILIES[name.split("_")[0]]
    methods = {"log_pdf": "logpdf", "log_cdf": "logcdf", "log_sf": "logsf"}
    methods, at = (methods, t["x"]) if name.endswith("cdf") else ({"x": "ppf"}, t["p"])
    return {
        output: function(at, *(t[field] for field in fields))
        for output, method in methods.items()
        if (function := getattr(getattr(library, family), method, None))
    }


def worst(check, table, found, outputs):
    """The worst finite error, and the share of cases whose result is not finite."""
    if not (outputs := [x for x in outputs if x in found]):
        return ""
    eps = float(np.finfo(jax.dtypes.canonicalize_dtype(float)).eps)
    units = np.concatenate([check.error_units(table, x, found[x], eps) for x in outputs])
    most, lost = units[np.isfinite(units)].max(), np.isinf(units).mean()
    text = f"{most:.1f}" if most < 100 else f"{most:.0e}".replace("e+0", "e").replace("e+", "e")
    return text + f" ({max(lost, 0.01):.0%})" * bool(lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, default=EXACT / "tables")
    args = parser.parse_args()
    sys.path.append(str(EXACT))
    check = importlib.import_module("check")
    warnings.simplefilter("ignore", RuntimeWarning)
    describe_machine()
    header("Quantity", "Cases", "float32", "`jax.scipy`", "float64", "`jax.scipy`", "SciPy")
    for name, title in TITLES.items():
        table, cells = check.read(args.tables / f"{name}.csv"), {}
        for x64, libraries in (False, [jsp.stats]), (True, [jsp.stats, stats]):
            with jax.enable_x64(x64):
                results = [check.TABLES[name](table), *(peer(x, name, table) for x in libraries)]
                for quantity, outputs in QUANTITIES.items():
                    if results[0].keys() & outputs:
                        found = (worst(check, table, x, outputs) for x in results)
                        cells.setdefault(quantity, []).extend(found)
        for quantity, errors in cells.items():
            row(f"{title}, {quantity}", f"{len(table['regime']):,}", *errors)


if __name__ == "__main__":
    main()
