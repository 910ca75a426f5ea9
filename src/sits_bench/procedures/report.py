"""`report`: the page for an evidence folder, computed afresh from its records."""

from pathlib import Path

from sits_bench.errors import BadInput
from sits_bench.evidence.reader import Evidence
from sits_bench.procedures.result import Result
from sits_bench.report.page import is_page, save_page
from sits_bench.settings import require_language
from sits_bench.text import _
from sits_bench.verdict.assessment import assess


def write_report(folder: str | Path, *, output: str | Path | None = None, lang: str = "en") -> Result:
    """Write the page to `output`, by default beside the folder. The folder itself is only read."""
    require_language(lang)
    folder = Path(folder).expanduser()
    with Evidence(folder) as evidence:
        named = folder if folder.name not in ("", "..") else folder.resolve()
        path = Path(output).expanduser() if output else named.with_name(f"{named.name}.html")
        if path.is_dir():
            path /= f"{named.name}.html"
        if path.exists() and not is_page(path, evidence.manifest.id):
            raise BadInput(_("{path} exists, and is not a report of this run; give another --output.", path=path))
        assessment = assess(evidence)
        save_page(assessment, lang, path)
    interrupted = any(stage.stop_reason == "interrupted" for stage in evidence.manifest.stages)
    return Result(folder, path, interrupted, assessment)
