"""A screen as one HTML page, which needs no network and no script."""

import html
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import resources
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from jaxconj import Data, Diagnosis, Screening, plot  # Before matplotlib, to explain its absence.
from jaxconj.batch.checks import Numbers
from jaxconj.batch.jobs.column import slices, take
from jaxconj.likelihoods.pairing import Prior
from jaxconj.plot import axes
from jaxconj.plot.population import MOST_DOTS, quantity
from jaxconj.plot.reading import SAMPLE, Screened
from jaxconj.plot.selection import draw_intervals

# isort: split
from matplotlib import style
from matplotlib.figure import Figure

MOST_DRAWN, MOST_LISTED = 15, 200  # Top rows.
LONGEST_CELL, LONGEST_LINE = 60, 2000
# The browser sets the text, so it draws the letters that matplotlib's own font lacks.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "jaxconj", "text.color": axes.INK}
INCHES = (4.4, 3.2)
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
OTHER_PRIORS = {
    "wider": "a wider prior",
    "narrower": "a narrower one",
    "Jeffreys": "Jeffreys' prior",
}


class Top(NamedTuple):
    """The most convincing rows, from 0, with a label for each and a table whose header is first."""

    rows: Sequence[int] | np.ndarray
    labels: Sequence[str]
    table: Sequence[Sequence[str]]


def _text(text: str, longest: int = LONGEST_LINE) -> str:
    return html.escape(axes.printable(text, longest))


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _section(heading: str, *body: str) -> str:
    return f"<section>\n<h2>{heading}</h2>\n{''.join(body)}\n</section>\n"


def _terms(pairs: Iterable[tuple[str, str]]) -> str:
    """A pair without a term goes on from the one before."""
    items = (f"<dt>{_text(term)}</dt>" * bool(term) + f"<dd>{_text(x)}</dd>" for term, x in pairs)
    return f"<dl>{''.join(items)}</dl>"


def _figure(heading: str, draw: Callable[..., Any], alt: str, caption: str) -> str:
    svg = io.StringIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(INCHES, layout="constrained")
        draw(ax=figure.subplots())
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", dpi=200, metadata=unsigned)
    drawing = svg.getvalue()
    drawing = re.sub(
        r"'DejaVu Sans',[^;\"]*", "system-ui, sans-serif", drawing[drawing.index("<svg") :]
    )
    source = "data:image/svg+xml," + quote(drawing, safe=" /:=;,+()")
    image = f'<img src="{source}" alt="{_text(alt)}">'
    return _section(heading, f"<figure>{image}<figcaption>{_text(caption)}</figcaption></figure>")


def _finding(screened: Screened, claim: dict[str, Any], fdr: float) -> str:
    column = screened.column("selected")
    count = sum(np.count_nonzero(take(column, part)) for part in slices(screened.count))
    ends = [f"{x:g}" for x in axes.claim_ends(**claim)]
    if claim["null"] is not None:
        where = f"not at {ends[0]}" if len(ends) == 1 else f"outside {' to '.join(ends)}"
    else:
        side = "above" if claim["below"] is None else "below"
        where = f"{side} {ends[0] if ends else 'their thresholds'}"
    noun, rate = "group" if screened.weights is None else "row", axes.percent(fdr)
    meaning = f"No {noun} is convincing enough at a false discovery rate of {rate}."
    if count:
        share = "them" if screened.weights is None else "the groups that they stand for"
        meaning = (
            f"If the prior is right, at most {rate} of {share} are expected to be false claims."
        )
    return (
        f'<p class="finding">{count:,} of {_count(screened.count, noun)} selected as {where}</p>'
        f'<p class="note">{meaning}</p>'
    )


def _plots(
    screened: Screened, top: Top, claim: dict[str, Any], fdr: float, level: float, **model: Any
) -> Iterator[str]:
    data, result, weights = screened.data, screened.result, screened.weights
    name, size = quantity(data), data._size_name
    has_data = any(screened.counted(part).any() for part in slices(screened.count))
    if has_data:
        caption = f"The prior is the spread of the true {name}s. Noise makes the raw {name}s wider"
        caption += (
            ", so the bars should match the prediction, not the prior."
            if model["truncation"] is None
            else ", and zero counts were not recorded, so the two need not match."
        )
        if (prior := model["prior"] or (result.fit and result.fit.prior)) and prior.batch_shape:
            caption += " Each group has its own prior; this is their average."
        if np.asarray(result.averaged):
            caption += " This is the best fit; the results also allow for doubt about it."
        yield _figure(
            f"The prior and the raw {name}s",
            partial(plot.prior, data, result, weights=weights, **claim, **model),
            f"The distribution of the raw {name}s, with the prior and what it predicts for them",
            caption + f" From a sample of up to {SAMPLE:,} groups." * (screened.count > SAMPLE),
        )
        yield _figure(
            "Shrinkage",
            partial(plot.shrinkage, data, result, weights=weights, **claim),
            f"Raw {name}s and posterior means against {size}",
            f"The less data a group has, the further its raw {name} is drawn towards the prior."
            + f" A sample of up to {MOST_DOTS:,} groups is shown." * (screened.count > MOST_DOTS),
        )

    def intervals(ax: Any) -> None:
        rows, ends = np.asarray(top.rows[:MOST_DRAWN], int), axes.claim_ends(**claim)
        draw_intervals(ax, screened, rows, ends, claim["null"] is not None)
        axes.label_rows(
            ax, [axes.printable(x, axes.LONGEST_LABEL) for x in top.labels[: len(rows)]]
        )

    if drawn := min(len(top.rows), MOST_DRAWN):
        yield _figure(
            "The most convincing groups",
            intervals,
            f"The posterior means and intervals of the top {_count(drawn, 'group')}",
            f"Dots are posterior means, and lines are {axes.percent(level)} credible intervals.",
        )
    yield _figure(
        "Discoveries",
        partial(plot.discoveries, result, fdr=fdr, weights=weights),
        "The number of groups selected against the false discovery rate",
        "A higher rate selects more groups, and more of them wrongly. Every group is counted.",
    )


def _table(table: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(x, LONGEST_CELL)}</{tag}>' for x in cells)}</tr>\n"

    header, *rows = table
    body = "".join(line("td", cells) for cells in rows[:MOST_LISTED])
    return _section(
        "The top rows" + f" (the first {MOST_LISTED} of {len(rows):,})" * (len(rows) > MOST_LISTED),
        '<div class="scroll" tabindex="0" role="region" aria-label="The top rows"><table>',
        f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table></div>",
    )


def _checks(diagnosis: Diagnosis, size: str) -> Iterator[tuple[str, str]]:
    shares = diagnosis.rank_shares
    yield (
        "Fit",
        "If the prior suits the data, 10% of the groups fall in each tenth of what it predicts for "
        f"them. Here the tenths hold {shares.min():.1%} to {shares.max():.1%}.",
    )
    yield (
        "Trend",
        "Large groups should lie no higher or lower than small ones. The correlation of a group's "
        f"place in its prediction with log({size}) is {diagnosis.trend:z.3f}, where 0 is ideal.",
    )
    if diagnosis.split is not None:
        groups, claimed, realised, se = diagnosis.split
        yield (
            "Replication",
            f"Each group's data were split in two at random. The {groups:,} leaders of one half "
            f"were estimated to lie {claimed:.3g} from the prior's mean, on average. In the other "
            f"half they lay {realised:.3g} from it, with a standard error of {se:.2g}.",
        )
    if diagnosis.alternatives:
        changes = "; ".join(
            f"{OTHER_PRIORS.get(name, name)} adds {gained:,} and drops {lost:,}"
            for name, (gained, lost) in diagnosis.alternatives.items()
        )
        kept = np.count_nonzero(diagnosis.robust)
        yield (
            "Other priors",
            f"Of the groups selected, {kept:,} stay under all of these: {changes}.",
        )


def _diagnosis(screened: Screened, diagnosis: Diagnosis | None, checked: int | None) -> str:
    if diagnosis is None:
        return _section("Checks of the prior", '<p class="note">The prior was not checked.</p>')
    found = [f'<p class="warning"><b>Warning:</b> {_text(x)}.</p>' for x in diagnosis.warnings]
    parts = found or ["<p>No check failed by more than chance and by enough to matter.</p>"]
    checked = diagnosis.robust.size if checked is None else checked
    if checked < screened.count:
        parts.append(
            f'<p class="note">The checks were made on a sample of {checked:,} of the '
            f"{screened.count:,} rows, and the counts below are of that sample.</p>"
        )
    return _section(
        "Checks of the prior", *parts, _terms(_checks(diagnosis, screened.data._size_name))
    )


def report(
    title: str,
    summary: Sequence[str],
    data: Data,
    result: Screening,
    top: Top,
    *,
    above: Numbers = None,
    below: Numbers = None,
    null: Numbers = None,
    fdr: float = 0.05,
    level: float = 0.95,
    prior: Prior | None = None,
    weights: Numbers = None,
    truncation: str | None = None,
    diagnosis: Diagnosis | None = None,
    diagnosed_rows: int | None = None,
) -> str:
    """The page for `screen(data, ...)` with these options, to be saved as UTF-8.

    `summary` holds the lines that the command prints. Columns with a row for each group are read
    only in slices and at sorted rows, so they may lie on disk.
    """
    screened, claim = (
        Screened(result, data, weights),
        {"above": above, "below": below, "null": null},
    )
    plots = _plots(screened, top, claim, fdr, level, prior=prior, truncation=truncation)
    lines = (re.findall(r"(?s)^(?:(\w[\w ]{0,15}):\s)?\s*(.*)", line)[0] for line in summary)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{_text(title)}</title>
<style>
{resources.files("jaxconj.cli").joinpath("report.css").read_text()}</style>
</head>
<body>
<main>
<header><h1>{_text(title)}</h1>{_finding(screened, claim, fdr)}</header>
<div class="plots">
{"".join(plots)}</div>
{_diagnosis(screened, diagnosis, diagnosed_rows)}
{_section("Summary", _terms(lines))}
{_table(top.table) if len(top.table) > 1 else ""}
</main>
</body>
</html>
"""
