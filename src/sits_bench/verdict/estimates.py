"""A figure's value and its limits, from a stage's records. What is unknown counts against both PASS and FAIL."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sits_bench.analysis.stage import Floats, Requests, StageView, joined
from sits_bench.analysis.summary import Summary
from sits_bench.analysis.timeline import spread
from sits_bench.analysis.totals import window_work
from sits_bench.verdict import intervals
from sits_bench.verdict.intervals import Limits
from sits_bench.verdict.profile import Bound

_RATES = ("output_tokens_per_s", "requests_per_s", "goodput_per_s")
_MOST_BLOCKS = 20


@dataclass(frozen=True)
class Estimate:
    value: float
    limits: Limits
    samples: int | None = None  # none for a figure that is judged over time, or as observed
    unknown: bool = False  # some requests' results are not known


def estimate(summary: Summary, bound: Bound, risk: float) -> Estimate | None:
    limit = bound.most if bound.most is not None else bound.least or 0
    if bound.figure.kind == "latency":
        return _latency(summary, bound, limit, risk)
    if (value := summary.value(bound.figure.name)) is None:
        return None
    if bound.figure.kind == "share":
        return _share(summary.measurement.view, bound, value, limit, risk)
    if bound.figure.kind == "rate":
        return Estimate(value, _rate_limits(summary, bound.figure.name, value, limit, risk))
    totals = summary.measurement.totals
    maybe_more = totals.unfinished + totals.retried if bound.figure.name == "requests.failed" else 0
    return Estimate(value, Limits(value, value + maybe_more), unknown=maybe_more > 0)


def _ranges(view: StageView, of: Callable[[Requests], tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """In the order in which the requests were due."""
    parts = [[side[batch.measured & ~np.isnan(side)] for side in of(batch)] for batch in view.requests()]
    return joined([least for least, _most in parts]), joined([most for _least, most in parts])


def _latency(summary: Summary, bound: Bound, limit: float, risk: float) -> Estimate | None:
    name, statistic, measurement = bound.figure.name, bound.statistic or "", summary.measurement
    least, most = _ranges(measurement.view, lambda batch: batch.latency_range_ms(name))
    if not len(least):
        return None
    # The client's own delay is inside every latency, and must not fail the server.
    delay_ms = lag["p99"] if (lag := measurement.lag_ms) and name != "tpot_ms" else 0
    if statistic == "max":
        value, low, high = least.max(), Limits(least.max(), 0), Limits(0, most.max())
    elif statistic == "mean":
        value, (low, high) = least.mean(), (intervals.mean_limits(side, limit, risk) for side in (least, most))
    else:
        percentile = float(statistic[1:])
        value = intervals.percentile_of(least, percentile)
        low, high = (intervals.percentile_limits(side, percentile, limit, risk) for side in (least, most))
    unknown = bool((np.isinf(most) & ~np.isinf(least)).any())
    return Estimate(
        float(value), Limits(max(0, float(low.low) - delay_ms), float(high.high), high.growth), len(most), unknown
    )


def _share(view: StageView, bound: Bound, value: float, limit: float, risk: float) -> Estimate:
    attainment = bound.figure.name == "attainment"
    least, most = _ranges(view, Requests.objective_range if attainment else _failure_range)
    allowed = 1 - limit if attainment else limit
    few, many = (intervals.exceedance_limits(side, 1, allowed, risk) for side in (least, most))
    low, high = (1 - many.high, 1 - few.low) if attainment else (few.low, many.high)
    return Estimate(value, Limits(low, high, many.growth), len(most), bool((np.isinf(most) & ~np.isinf(least)).any()))


def _failure_range(batch: Requests) -> tuple[Floats, Floats]:
    maybe = batch.failed | batch.cut | (batch["retries"] > 0)
    return np.where(batch.failed, np.inf, 0), np.where(maybe, np.inf, 0)


def _rate_limits(summary: Summary, name: str, rate: float, limit: float, risk: float) -> Limits:
    """Blocks are at least two requests long; shorter ones would share their requests, and look too alike."""
    view, e2e_ms = summary.measurement.view, summary.measurement.latencies["e2e_ms"]
    assert view.window
    room = view.window.seconds / (2 * e2e_ms["mean"] / 1000) if e2e_ms else _MOST_BLOCKS
    if room < intervals.LEAST_BLOCKS:
        return Limits(0, math.inf, 2 * intervals.LEAST_BLOCKS / room)
    edges = np.linspace(view.window.start_ns, view.window.end_ns, min(int(room), _MOST_BLOCKS) + 1)
    work = np.zeros(len(edges) - 1)
    for batch in view.requests():
        starts, ends = (np.clip(at, edges[0], edges[-1]) for at in (batch.start_ns, batch["last_token_ns"]))
        work += spread(edges, starts, ends, window_work(batch)[_RATES.index(name)])
    limits = intervals.rate_limits(rate, work / np.diff(edges) * 1e9, limit, risk)
    if summary.stage.open_loop and summary.stage.stop_reason != "duration":
        # The window of a counted open loop starts and ends on a request, which is one more than its share.
        return Limits(limits.low * (1 - 1 / max(1, summary.measurement.totals.ok)), limits.high, limits.growth)
    return limits
