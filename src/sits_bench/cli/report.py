from typing import Any

import click

from sits_bench.cli import options

_OUTPUT = options.flag("--output -o", "FILE", "Default: DIR.html, beside the folder.")


@click.command("report", cls=options.Sectioned)
@click.argument("folder", metavar="DIR")
@options.section("Output", _OUTPUT, options.REPORT_FORMAT, options.JSON, options.LANG)
def command(folder: str, output: str | None, as_json: bool, lang: str, **_flags: Any) -> None:
    """Write the HTML report of an evidence folder, finished or not."""
    from sits_bench.cli.display import show
    from sits_bench.procedures.report import write_report

    show(write_report(folder, output=output, lang=lang), lang, as_json=as_json)
