"""Counts and sums over a stage's requests, in one pass."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from sits_bench.analysis.stage import Floats, Mask, Requests, StageView, Window
from sits_bench.evidence.records import CLIENT_LIMIT, SHORT_REPLY

_BLOCK_SLACK_TOKENS = 4  # prompts that start differently can still share a token or two


@dataclass
class Mean:
    total: float = 0
    count: int = 0

    def add(self, values: Floats, where: Mask) -> None:
        known = where & ~np.isnan(values)
        self.total += float(values[known].sum())
        self.count += int(known.sum())

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass
class Totals:
    ok: int = 0
    failed: int = 0
    unfinished: int = 0
    warmup: int = 0
    retried: int = 0
    attained: int = 0
    estimated: int = 0
    client_limited: int = 0
    in_one_piece: int = 0
    overlong: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    input_tokens: Mean = field(default_factory=Mean)
    output_tokens: Mean = field(default_factory=Mean)
    asked_output_tokens: Mean = field(default_factory=Mean)
    asked_input_tokens: Mean = field(default_factory=Mean)
    input_excess_tokens: Mean = field(default_factory=Mean)  # counted less asked
    cached_tokens: Mean = field(default_factory=Mean)
    hidden_tokens: Mean = field(default_factory=Mean)
    chunks: Mean = field(default_factory=Mean)
    wrongly_cached_tokens: Mean = field(default_factory=Mean)
    cold_input_tokens: Mean = field(default_factory=Mean)
    all_input_tokens: float = 0  # these two include warm-up, as the engine's counters do
    all_reusable_tokens: float = 0

    window_tokens: float = 0
    window_requests: float = 0
    window_attained: float = 0
    busy_s: float = 0
    held_back: int = 0


def add_up(view: StageView) -> Totals:
    totals = Totals()
    for batch in view.requests():
        _count_outcomes(totals, batch)
        _sum_lengths(totals, batch)
        if view.window:
            _sum_window(totals, batch, view.window)
    return totals


def _count_outcomes(totals: Totals, batch: Requests) -> None:
    totals.ok += int(batch.ok.sum())
    totals.failed += int(batch.failed.sum())
    totals.unfinished += int((batch.cut & batch.measured).sum())
    totals.warmup += int((~batch.measured).sum())
    totals.retried += int((batch.measured & ~batch.failed & (batch["retries"] > 0)).sum())
    totals.attained += int((batch.ok & (batch.objective_range()[1] <= 1)).sum())
    totals.estimated += int((batch.ok & ~batch.counted).sum())
    totals.client_limited += int((batch["outcome"] == CLIENT_LIMIT).sum())
    totals.in_one_piece += int((batch.ok & (batch["chunks"] == 1) & (batch["output_tokens"] >= 16)).sum())
    totals.overlong += int(
        (batch.ok & batch.counted & (batch["output_tokens"] > batch["asked_output_tokens"] + 1)).sum()
    )
    totals.held_back += int((batch.measured & ~(batch["sent_ns"] - batch["issued_ns"] < 20e6)).sum())
    for index in np.flatnonzero(batch.failed):
        cause = SHORT_REPLY if batch.short[index] else batch["outcome"][index]
        cause = f"http_{batch['status'][index]:.0f}" if cause == "http_error" else cause
        totals.failures[cause] += 1
        totals.examples[cause] = totals.examples.get(cause) or batch["detail"][index]


def _sum_lengths(totals: Totals, batch: Requests) -> None:
    for name in ("input_tokens", "output_tokens", "asked_input_tokens", "cached_tokens", "hidden_tokens", "chunks"):
        getattr(totals, name).add(batch[name], batch.ok)
    totals.asked_output_tokens.add(batch["asked_output_tokens"], batch.ok & batch["forced"])
    totals.input_excess_tokens.add(batch["input_tokens"] - batch["asked_input_tokens"], batch.ok)
    reusable = batch["reusable_tokens"] + _BLOCK_SLACK_TOKENS
    wrongly_cached = np.maximum(0, batch["cached_tokens"] - reusable)
    totals.wrongly_cached_tokens.add(wrongly_cached, batch.ok)
    totals.cold_input_tokens.add(batch["input_tokens"], batch.ok & ~np.isnan(wrongly_cached))
    prompt_tokens = np.nan_to_num(np.fmax(batch["input_tokens"], batch["asked_input_tokens"]))
    totals.all_input_tokens += float(prompt_tokens.sum())
    totals.all_reusable_tokens += float(np.where(np.isnan(reusable), prompt_tokens, reusable).sum())


def _sum_window(totals: Totals, batch: Requests, window: Window) -> None:
    """A request counts towards a rate by the share of its reply that came inside the window."""
    tokens, requests, attained = window_work(batch)
    totals.window_tokens += float(tokens.sum())
    totals.window_requests += float(requests.sum())
    totals.window_attained += float(attained.sum())
    ends, starts = (np.clip(batch[name], window.start_ns, window.end_ns) for name in ("ended_ns", "sent_ns"))
    totals.busy_s += float(np.nansum(ends - starts)) / 1e9


def window_work(batch: Requests) -> tuple[Floats, Floats, Floats]:
    """Each request's tokens, share of a request, and share of a good request. Failed replies are no work."""
    tokens = batch["output_tokens"] * batch.window_share * (batch.succeeded | batch.cut)
    requests = np.where(
        batch.cut, tokens / np.fmax(batch["asked_output_tokens"], tokens), batch.window_share * batch.succeeded
    )
    return tokens, requests, requests * (batch.objective_range()[1] <= 1)
