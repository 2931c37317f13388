"""The report, as text and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
from matplotlib import colors, image
from screens import binomial, on_disk

import jaxconj as jc
from jaxconj.cli.report import Top, report
from jaxconj.decisions.diagnose import Alternative, Split
from jaxconj.plot.axes import BLUE, ORANGE

TRIALS = np.geomspace(0.5, 1e5, 4000).astype(int)
ODD = ["<script>x()</script>", r"$\frac{a$ & 'b\"", "日本語 שלום 😀"]
SUMMARY = ["Prior:     Beta(4, 96)", f"           {ODD[0]} 0.5", "Rows:      " + "9" * 300]
TOP = Top([3999, 5, 3000], ODD, [["row", ODD[0], *"abcdefghij"], *([x] * 12 for x in ODD)])

# The page forbids scripts, so a phone-sized frame around it takes the measurements.
FRAME = """<body style="margin: 0"><iframe width="360" height="3000" frameborder="0" srcdoc="{}"
onload="const page = this.contentDocument, all = name => [...page.querySelectorAll(name)];
document.querySelector('pre').textContent = JSON.stringify({{
  title: page.title,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: all('img').map(x => [x.naturalWidth, x.width, x.alt]),
  cells: all('td:first-child').map(x => x.textContent),
  active: all('script, link, [href], [src]:not([src^=data])').length,
}})"></iframe><pre></pre>"""


@pytest.fixture(scope="module")
def page():
    data, result = binomial(TRIALS.reshape(40, 100))
    diagnosis = jc.Diagnosis(
        result,
        np.array([0.05, 0.15, *[0.1] * 8]),
        0.25,
        Split(40, 0.03, 0.02, 0.001),
        {"wider": Alternative(7, 2)},
        np.arange(1500) < 90,
        ["the mean rises with trials; add log(trials) as a covariate"],
    )
    options = {"above": 0.06, "diagnosis": diagnosis, "diagnosed_rows": 1500}
    return report(ODD[0], SUMMARY, data, result, TOP, **options)


def test_the_page_tells_the_result_and_the_checks(page):
    selected = binomial(TRIALS)[1].selected.sum()
    for words in [
        f"{selected} of 4,000 groups selected as above 0.06",
        "Warning:</b> the mean rises with trials",
        "a sample of 1,500 of the 4,000 rows",
        "5.0% to 15.0%",
        "log(trials) is 0.250",
        "90 stay",
        "a wider prior adds 7 and drops 2",
        "<dt>Prior</dt><dd>Beta(4, 96)</dd><dd>&lt;script&gt;",
    ]:
        assert words in page
    assert "<script" not in page


def test_the_page_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    (tmp_path / "frame.html").write_text(
        '<meta charset="utf-8">' + FRAME.format(html.escape(page)), "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom window-size=500,2000"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"]
    command = [browser, *(f"--{x}" for x in flags.split()), *files, tmp_path / "frame.html"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
    found = json.loads(html.unescape(re.findall("<pre>(.*)</pre>", done.stdout)[-1]))
    assert (found["title"], found["cells"]) == (ODD[0], ODD)
    assert found["overflow"] == found["active"] == 0
    assert len(found["images"]) == 4
    assert all(decoded and 280 < width < 360 and alt for decoded, width, alt in found["images"])
    pixels = image.imread(tmp_path / "page.png")[..., :3]
    for colour in BLUE, ORANGE:
        assert (abs(pixels - colors.to_rgb(colour)).max(-1) < 0.05).sum() > 200


def test_many_rows_on_disk_make_a_small_page_in_little_memory():
    data, result = binomial(TRIALS, alpha=np.full(4000, 4.0))
    stored = on_disk((data, result), 4000, repeats=2000)
    report("", [], data, result, Top([], [], []), above=0.06)  # Compiles.
    tracemalloc.start()
    large = report("", [], *stored, TOP, above=0.06)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # One column has 64 MB.
    assert len(large.encode()) < 400e3
    count = f"{2000 * result.selected.sum():,}"
    assert f"{count} of 8,000,000 groups" in large
    assert f"{count} at 5%25" in large
    assert "Each group has its own prior" in large


def test_a_screen_without_data_or_discoveries():
    data, result = binomial(np.zeros(3, int))
    page = report("", [], data, result, Top([], [], [["row"]]), null=(0.1, 0.2), fdr=0.1)
    assert "0 of 3 groups selected as outside 0.1 to 0.2" in page
    assert "No group is convincing enough at a false discovery rate of 10%" in page
    assert "not checked" in page
