"""The report: one HTML file that needs no network."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from sits_bench.analysis.subject import ORIGINS, load_words, subject
from sits_bench.errors import CannotMeasure
from sits_bench.evidence.layout import write_whole
from sits_bench.evidence.manifest import METHOD
from sits_bench.report import charts, wording
from sits_bench.text import Text, _, number, say
from sits_bench.verdict.assessment import Assessment
from sits_bench.version import VERSION

_HERE = Path(__file__).parent


def save_page(assessment: Assessment, lang: str, path: Path) -> None:
    page = render_page(assessment, lang)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, page.encode())
    except OSError as error:
        raise CannotMeasure(
            _(
                "Cannot write {path} ({cause}); run `sits-bench report` with another --output.",
                path=path,
                cause=error.strerror,
            )
        ) from None


def is_page(path: Path, run_id: str) -> bool:
    """Whether the file is a report of this run, which may be written again."""
    try:
        with path.open("rb") as file:
            return f'<meta name="sits-bench-run" content="{escape(run_id)}">'.encode() in file.read(2048)
    except OSError:
        return False


def render_page(assessment: Assessment, lang: str) -> str:
    def words(value: object) -> object:
        return say(value, lang) if isinstance(value, Text | str) and not isinstance(value, Markup) else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=words,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = "\n".join(_read(name) for name in ("vendor/echarts.common.min.js", "templates/charts.js"))
    rulings = assessment.verdict.rulings if assessment.verdict else []
    return environment.get_template("page.html").render(
        _=_,
        lang=lang,
        assessment=assessment,
        manifest=assessment.manifest,
        verdict=assessment.verdict,
        description=Text(assessment.verdict.profile.description) if assessment.verdict else None,
        findings_of=lambda severity: [finding for finding in assessment.findings if finding.severity == severity],
        facts=subject(assessment.manifest),
        charts=[charts.stage_charts(summary, rulings, lang) for summary in assessment.summaries.values()],
        gauge=charts.gauge,
        wording=wording,
        load_words=load_words,
        number=number,
        date=lambda stamp: re.sub(r"\.\d+", " ", stamp).replace("T", " "),
        origins=ORIGINS,
        version=VERSION,
        method=METHOD,
        style=Markup(_read("templates/page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        licence=Markup(escape(_read("vendor/ECHARTS-LICENSE.txt"))),
    )


def _read(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")
