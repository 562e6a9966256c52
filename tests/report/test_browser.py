"""The report as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import pepbayes as pb
from pepbayes.results.summary import printable
from tests.plot.fits import AWKWARD, awkward

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TITLE = "</title><script>alert(2)</script> & café"
# A headless window cannot be as narrow as a phone, but a frame can.
MEASURE = """<!DOCTYPE html><meta charset="utf-8">
<iframe src="report.html" width="360" height="700"></iframe>
<iframe src="report.html" width="1200" height="700"></iframe>
<pre></pre>
<script>
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
    return {
      title: page.title,
      heading: page.querySelector("h1").textContent,
      names: all("tbody th").map(cell => cell.textContent),
      markup: all("script, b, a, link").length,
      requests: frame.contentWindow.performance.getEntriesByType("resource").map(r => r.name),
      pictures: all("img").map(img => [img.naturalWidth, img.width, img.alt]),
      overflow: all("html, .scroll").map(box => box.scrollWidth - box.clientWidth),
    };
  });
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


def chromium(page, *flags):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    profile = f"--user-data-dir={page.with_suffix('.profile')}"
    command = [CHROMIUM, *FLAGS, *["--no-sandbox"] * as_root, profile, *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    fit, comparison = awkward()
    path = tmp_path_factory.mktemp("browser") / "report.html"
    pb.write_report(fit, path, comparison=comparison, title=TITLE)
    return path


@pytest.fixture(scope="module")
def screens(report):
    (page := report.with_name("measure.html")).write_text(MEASURE, encoding="utf-8")
    dom = chromium(page, "--allow-file-access-from-files", "--dump-dom")
    phone, desktop = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    return phone, desktop


def test_names_and_title_stay_text(screens):
    for seen in screens:
        assert seen["title"] == seen["heading"] == TITLE
        assert set(map(printable, AWKWARD)) <= set(seen["names"])
        assert seen["markup"] == 0


def test_every_picture_is_drawn_and_nothing_is_fetched(screens):
    for seen in screens:
        assert len(seen["pictures"]) == 9
        assert all(natural > 0 and width > 300 and alt for natural, width, alt in seen["pictures"])
        assert seen["requests"] == []


def test_nothing_needs_sideways_scrolling(screens):
    assert [max(seen["overflow"]) for seen in screens] == [0, 0]


def test_it_prints_on_a_few_pages(report):
    chromium(report, f"--print-to-pdf={(pdf := report.with_suffix('.pdf'))}")
    assert 3 <= len(re.findall(rb"/Type\s*/Page\b", pdf.read_bytes())) <= 9
