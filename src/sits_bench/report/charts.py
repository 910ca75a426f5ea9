"""The numbers behind the page's pictures."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sits_bench.analysis.distributions import tail_curve
from sits_bench.analysis.figures import FIGURES
from sits_bench.analysis.stage import Floats
from sits_bench.analysis.summary import Summary
from sits_bench.analysis.timeline import timeline
from sits_bench.text import _

if TYPE_CHECKING:
    from sits_bench.verdict.judge import Ruling


@dataclass(frozen=True)
class Gauge:
    """An interval against its bound, in percent of the picture's width."""

    bound: float
    low: float
    high: float
    value: float
    allows_less: bool


def gauge(ruling: Ruling) -> Gauge | None:
    if not (found := ruling.estimate):
        return None
    bound = ruling.bound.most if ruling.bound.most is not None else ruling.bound.least or 0
    points = (bound, found.limits.low, found.limits.high, found.value)
    finite = [point for point in points if math.isfinite(point)]
    # Shares near one would be a single dot on a scale from zero.
    start = max(0, 1 - 1.5 * (1 - min(finite))) if ruling.bound.figure.name == "attainment" else 0
    span = 1.25 * (max(finite) - start) or 1
    at_bound, low, high, value = (round(4 + 96 * min(1, (point - start) / span), 2) for point in points)
    return Gauge(at_bound, low, high, value, ruling.bound.most is not None)


def stage_charts(summary: Summary, rulings: list[Ruling], lang: str) -> dict[str, Any]:
    view = summary.measurement.view
    tails = [
        {
            "title": _("{label} (ms)", label=FIGURES[name].label).to(lang),
            "points": [[round(at, 5), round(value, 3)] for at, value in curve],
            "bounds": [
                [float(ruling.bound.statistic[1:]), ruling.bound.most]
                for ruling in rulings
                if (ruling.bound.stage, ruling.bound.figure.name) == (summary.stage.name, name)
                and ruling.bound.statistic
                and ruling.bound.statistic.startswith("p")
                and ruling.bound.most
            ],
        }
        for name in ("ttft_ms", "tpot_ms", "e2e_ms")
        if summary.values[name] and (curve := tail_curve(view.latencies_ms(name)))
    ]
    words = {
        "bound": _("Bound"),
        "warmup": _("warm-up"),
        "outage": _("outage"),
        "time": _("Seconds from the start of the measurement"),
    }
    return {
        "tails": tails,
        "timeline": _timeline(summary, lang),
        "words": {key: text.to(lang) for key, text in words.items()},
    }


def _timeline(summary: Summary, lang: str) -> dict[str, Any] | None:
    line = timeline(summary.measurement.view)
    if not line or len(line.edges_s) < 3:
        return None
    latency = FIGURES["ttft_ms" if summary.stage.load.stream else "e2e_ms"].label
    panels = [
        (_("Output throughput (tokens/s)"), [(_("Output throughput"), line.tokens_per_s)]),
        (
            _("{label} (ms): mean and max", label=latency),
            [(_("mean"), line.mean_ttft_ms), (_("max"), line.max_ttft_ms)],
        ),
        (_("Requests in flight"), [(_("Requests in flight"), line.in_flight)]),
    ]
    if line.failures.any():
        panels.append((_("Failed requests"), [(_("Failed requests"), line.failures)]))
    return {
        "edges": _listed(line.edges_s),
        "outages": [[outage.start_s, outage.start_s + outage.length_s] for outage in summary.measurement.outages],
        "panels": [
            {
                "title": title.to(lang),
                "series": [{"name": name.to(lang), "values": _listed(values)} for name, values in series],
            }
            for title, series in panels
        ],
    }


def _listed(values: Floats) -> list[float | None]:
    return [round(value, 2) if math.isfinite(value) else None for value in values.tolist()]
