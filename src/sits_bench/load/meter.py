"""A worker's account of each second: the tokens that came, and how promptly the worker could have seen them."""

from time import monotonic_ns, process_time_ns

import numpy as np

from sits_bench.evidence.histogram import BINS, bin_counts, sparse
from sits_bench.evidence.records import Second
from sits_bench.load.alarm import Alarm
from sits_bench.load.protocol import Plan
from sits_bench.load.reply import Arrivals, Reply

_SECOND_NS = 10**9
_PROBE_NS = 9_700_000  # not a round number, which could keep step with the server's tokens
_FOLD_CHUNKS = 4096  # small folds keep each pause under 0.1 ms


class Meter:
    """An alarm waits in the same queue as the sockets, so its lateness is the error in our timestamps."""

    def __init__(self, plan: Plan, alarm: Alarm) -> None:
        self.arrivals = Arrivals()
        self.seconds: list[Second] = []
        self._plan, self._alarm = plan, alarm
        self._replies: dict[Reply, list[int | None]] = {}  # chunks when the window opened, and when it closed
        self._measuring = self._running = False
        self._gaps = np.zeros(BINS, np.int64)
        self._lags_ns: list[int] = []

    def start(self, now: int) -> None:
        self._running, self._next_second_ns = True, now + _SECOND_NS
        self._begin_row(now)
        self._set_probe(now)

    def stop(self) -> None:
        if self._running:
            self.set_measuring(False)
            self._end_row(monotonic_ns())
            self._running = False

    def set_measuring(self, measuring: bool) -> None:
        if measuring != self._measuring:
            self._end_row(monotonic_ns())
            self._measuring = self._row.measured = measuring
            for reply, edges in self._replies.items():
                edges[0 if measuring else 1] = reply.chunks

    def watch(self, reply: Reply) -> None:
        self._replies[reply] = [0 if self._measuring else None, None]

    def release(self, reply: Reply) -> int:
        """The number of the reply's chunks that arrived inside the window."""
        at_open, at_close = self._replies.pop(reply)
        return 0 if at_open is None else (reply.chunks if at_close is None else at_close) - at_open

    def _set_probe(self, now: int) -> None:
        self._probe_ns = min(now + _PROBE_NS, self._next_second_ns)
        self._alarm.call_at(self._probe_ns, self._probe)

    def _probe(self) -> None:
        now = monotonic_ns()
        if not self._running:
            return
        # A long pause also stands for the probes that it swallowed.
        self._lags_ns += range(now - self._probe_ns, -1, -_PROBE_NS)
        if now >= self._next_second_ns:
            self._next_second_ns += ((now - self._next_second_ns) // _SECOND_NS + 1) * _SECOND_NS
            self._end_row(now)
        elif len(self.arrivals.times_ns) >= _FOLD_CHUNKS:
            self._fold()
        self._set_probe(now)

    def _fold(self) -> None:
        times_ns, gaps_ns, row = self.arrivals.times_ns, self.arrivals.gaps_ns, self._row
        if times_ns:
            row.chunks += len(times_ns)
            row.first_token_ns = row.first_token_ns or times_ns[0] - self._plan.origin_ns
            row.last_token_ns = times_ns[-1] - self._plan.origin_ns
            self._gaps += bin_counts(np.array(gaps_ns, np.int64))
            del times_ns[:], gaps_ns[:]

    def _begin_row(self, now: int) -> None:
        plan, start_ns = self._plan, now - self._plan.origin_ns
        self._row = Second(
            stage=plan.stage,
            round=plan.round,
            segment=plan.segment,
            worker=plan.worker,
            start_ns=start_ns,
            end_ns=start_ns,
            measured=self._measuring,
        )
        self._cpu_ns = process_time_ns()

    def _end_row(self, now: int) -> None:
        self._fold()
        row = self._row
        row.end_ns, row.cpu_ns = now - self._plan.origin_ns, process_time_ns() - self._cpu_ns
        row.in_flight, row.max_lag_ns = len(self._replies), max(self._lags_ns, default=0)
        row.gap_bins, row.gap_counts = sparse(self._gaps)
        row.lag_bins, row.lag_counts = sparse(bin_counts(self._lags_ns))
        self._gaps[:], self._lags_ns = 0, []
        self.seconds.append(row)
        self._begin_row(now)
