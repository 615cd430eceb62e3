import html
import os
import re
import shutil
import subprocess
import sys

import pytest

from ranklens import RanklensError
from ranklens.errors import import_extra

LABEL = "<script>$x$</script>"
# Shows each report in a frame of a phone's and a desktop's width, and notes what it measures.
PROBE = """<body><script>
for (const [name, page] of Object.entries(PAGES)) for (const width of [360, 1200]) {
  const frame = Object.assign(document.createElement("iframe"), {width, srcdoc: page});
  frame.onload = () => {
    const inner = frame.contentDocument, root = inner.documentElement;
    const drawn = [...inner.querySelectorAll("svg")].filter(s => s.clientHeight > 40).length;
    const labels = [...inner.querySelectorAll("svg text")]
      .filter(t => t.textContent.includes("$x$")).length;
    document.title += `|${name} fits=${root.scrollWidth <= root.clientWidth} charts=${drawn}`
      + ` scripts=${inner.scripts.length} labelled=${labels > 0}`;
  };
  document.body.append(frame);
}
</script>"""


@pytest.fixture
def reports(cli, tmp_path):
    cli(
        "simulate",
        "log.parquet",
        "--days",
        3,
        "--loggers",
        3,
        "--device",
        LABEL,
        "--device",
        "mobile",
    )
    candidate = ["--score", f"{LABEL}=new", "--eta", 1]
    cli("estimate", "log.parquet", *candidate, "--by", "day", "--save", "days.json")
    cli("compare", "days.json", "--margin", "1%", "--html", "compare.html")
    cli(
        "diagnose",
        "log.parquet",
        *candidate,
        "--by",
        "device",
        "--movers",
        2,
        "--html",
        "diagnose.html",
    )
    cli("propensity", "log.parquet", "--by", "device", "--html", "propensity.html")
    return {path.stem: path.read_text() for path in tmp_path.glob("*.html")}


def test_reports_in_a_browser(reports, tmp_path):
    opening = html.unescape(re.search("<h1>(.*)</h1>", reports["compare"])[1])
    assert re.match(
        f"“{re.escape(LABEL)}”.* does about 1\\d% better than the ranking that users see today",
        opening,
    )
    for page in reports.values():
        assert "<script" not in page
        assert not re.search(r"(src|href)=\"(?!#)|url\((?!#)|@import", page)

    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    (tmp_path / "probe.html").write_text(
        '<meta charset="utf-8">' + PROBE.replace("PAGES", repr(reports).replace("</", "<\\/"))
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --host-resolver-rules=MAP%*%~NOTFOUND "
        "--dump-dom"
    )
    words = [
        browser,
        *(flag.replace("%", " ") for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    words += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    dom = subprocess.run(
        [*words, (tmp_path / "probe.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | {"TMPDIR": "/tmp"},
    ).stdout
    measured = sorted(re.search("<title>(.*?)</title>", dom)[1].split("|")[1:])
    expected = [
        "compare fits=true charts=3",
        "diagnose fits=true charts=6",
        "propensity fits=true charts=1",
    ]
    assert measured == [f"{line} scripts=0 labelled=true" for line in expected for _ in "ab"]


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(RanklensError, match=r'--html needs .* pip install "\.\[report\]"'):
        import_extra("matplotlib", "report", "--html")
