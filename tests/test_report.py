import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from sits_bench import write_report
from tests.support.programs import ROOT, program
from tests.support.running import certify, command
from tests.support.scripted import healthy, refusal

MARKUP = "</script><img src=x onerror=\"document.title='taken'\">'{{ 7*7 }}"


def in_chromium(page):
    """The page after its scripts have run, and what they complained of."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={Path('browser').absolute()}"]
    flags += ["--enable-logging=stderr", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    browser = program("chromium", "chromium-browser", "google-chrome")
    shown = subprocess.run([browser, *flags, page.absolute().as_uri()], capture_output=True, text=True, timeout=120)
    body = re.sub(r"<script>.*?</script>", "", shown.stdout, flags=re.DOTALL)
    return body, [line for line in shown.stderr.splitlines() if "CONSOLE" in line]


@pytest.mark.parametrize(
    ("lang", "heading", "axis"), [("en", "What was tested", "Requests in flight"), ("zh", "测试对象", "在途请求数")]
)
def test_the_charts_draw_without_a_complaint(lang, heading, axis):
    page = write_report(ROOT / "tests/fixtures/format-1/finished", output="page.html", lang=lang).report
    body, complaints = in_chromium(page)
    assert complaints == []
    assert heading in body
    assert (body.count('class="tail"'), body.count('class="timeline"')) == (6, 2)
    assert f">{axis}</text>" in body


def test_the_page_may_load_nothing():
    page = write_report(ROOT / "tests/fixtures/format-1/finished", output="page.html").report.read_text()
    assert "default-src 'none'" in page
    assert not re.search(r"\b(src|href)=|url\(|@import", page.partition("<script>")[0])
    assert "Apache License" in page


def test_a_servers_words_stay_words_on_the_page(serve):
    server = serve(lambda order: refusal(500, MARKUP) if order.index == 2 else healthy(order), model={"id": MARKUP})
    body, complaints = in_chromium(
        certify(server, {"concurrency": 1, "requests": 8}, {"figure": "load.ttft_ms.p50", "max": 50}).report
    )
    assert complaints == []
    assert "<img" not in body
    assert body.count("&lt;img src=x") >= 3
    assert "{{ 7*7 }}" in body


def test_report_writes_beside_the_folder_and_may_be_repeated(serve, capsys):
    result = certify(
        serve(), {"concurrency": 1, "requests": 4}, {"figure": "load.requests.ok", "min": 5}, output="run.1"
    )
    for _ in range(2):
        code, out, _err = command(capsys, "report", "run.1/", "--json")
        assert (code, json.loads(out)) == (0, result.verdict)
    assert Path("run.1.html").read_text() == result.report.read_text()
