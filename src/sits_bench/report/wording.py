"""Figures and rulings in words, the same for the terminal and the page."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sits_bench.analysis.figures import FIGURES, STATISTICS
from sits_bench.analysis.summary import Summary
from sits_bench.findings import Severity
from sits_bench.text import Text, _, number

if TYPE_CHECKING:
    from sits_bench.verdict.judge import Ruling, Verdict

OUTCOMES = {"PASS": _("PASS"), "FAIL": _("FAIL"), "INCONCLUSIVE": _("INCONCLUSIVE")}
BASES = {"measured": _("measured"), "simulated": _("simulated")}
STATISTIC_NAMES: dict[str, Text | str] = {name: name for name in STATISTICS} | {"mean": _("mean"), "max": _("max")}
HEADINGS: dict[Severity, Text] = {
    "invalid": _("Why the run is invalid"),
    "warning": _("Warnings"),
    "advice": _("For the server's operator"),
    "note": _("Notes"),
}
SIMULATED = _("These results are simulated. They describe a model of a server, and no hardware.")
_UNITS: dict[str, Text | str] = {"requests/s": _("requests/s"), "requests": "", "outages": ""}
_LATENCY_ROWS = ("ttft_ms", "first_answer_ms", "tpot_ms", "inter_chunk_ms", "e2e_ms")
_SCALAR_ROWS = ("output_tokens_per_s", "requests_per_s", "goodput_per_s", "attainment", "jitter_ms", "window_s")


@dataclass(frozen=True)
class LatencyRow:
    label: Text
    cells: list[str]


def amount(value: float, unit: str) -> Text | str:
    if math.isinf(value):
        return "∞"
    if unit == "share":
        return f"{number(round(100 * value, 4))}%"
    shown = _UNITS.get(unit, unit)
    return _("{value} {unit}", value=number(value), unit=shown) if shown else number(value)


def verdict_line(verdict: Verdict) -> Text:
    return _(
        "{outcome}: {profile} ({basis})",
        outcome=OUTCOMES[verdict.outcome],
        profile=verdict.title,
        basis=BASES[verdict.basis],
    )


def criterion_label(ruling: Ruling) -> Text:
    figure = ruling.bound.figure
    statistic = ruling.bound.statistic or (figure.name.partition(".")[2] if figure.unit == "ms" else "")
    return (
        _("{label}, {statistic}", label=figure.label, statistic=STATISTIC_NAMES.get(statistic, statistic))
        if statistic
        else figure.label
    )


def bound_words(ruling: Ruling) -> Text:
    bound = ruling.bound
    if bound.most is not None:
        return _("≤ {amount}", amount=amount(bound.most, bound.figure.unit))
    return _("≥ {amount}", amount=amount(bound.least or 0, bound.figure.unit))


def value_words(ruling: Ruling) -> Text | str:
    return amount(ruling.estimate.value, ruling.bound.figure.unit) if ruling.estimate else _("not measured")


def interval_words(ruling: Ruling) -> Text | str:
    if not ruling.estimate or ruling.estimate.limits.low == ruling.estimate.limits.high:
        return ""
    limits, unit = ruling.estimate.limits, "share" if ruling.bound.figure.unit == "share" else ""
    return _("{low} to {high}", low=amount(limits.low, unit), high=amount(limits.high, unit))


def latency_rows(summary: Summary) -> list[LatencyRow]:
    values = summary.values
    names = [name for name in _LATENCY_ROWS if name != "first_answer_ms" or values[name] != values["ttft_ms"]]
    return [
        LatencyRow(_label(summary, name), [number(values[name][statistic]) for statistic in STATISTICS])
        for name in names
        if values[name]
    ]


def scalar_rows(summary: Summary) -> list[tuple[Text, Text | str]]:
    values = summary.values
    rows: list[tuple[Text, Text | str]] = [(_("Requests"), _("{ok} succeeded, {failed} failed", **values["requests"]))]
    rows += [
        (_label(summary, name), amount(values[name], FIGURES[name].unit))
        for name in _SCALAR_ROWS
        if values[name] is not None
    ]
    for name, label in (("input_tokens", _("Mean prompt length")), ("output_tokens", _("Mean reply length"))):
        if (mean := values[name]["mean"]) is not None:
            rows.append((_estimated(label) if summary.is_estimate(f"{name}.mean") else label, amount(mean, "tokens")))
    if lag := values["client"]["lag_ms"]:
        rows.append((_("Client's own delay"), f"p50 {lag['p50']:.2f} ms, p99 {lag['p99']:.2f} ms"))
    return rows


def missing_rows(summary: Summary) -> list[tuple[Text, Text]]:
    names = ("ttft_ms", "tpot_ms", "inter_chunk_ms.mean", "e2e_ms", "output_tokens_per_s", "tokens_per_joule")
    return [(FIGURES[name].label, reason) for name in names if (reason := summary.why_missing(name))]


def _label(summary: Summary, name: str) -> Text:
    label = (FIGURES.get(name) or FIGURES[f"{name}.mean"]).label
    return _estimated(label) if summary.is_estimate(name) else label


def _estimated(label: Text) -> Text:
    return _("{label} (estimate)", label=label)
