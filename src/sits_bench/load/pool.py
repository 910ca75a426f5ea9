"""Connections to one server, opened ahead of need and without a cap."""

import asyncio
from collections import deque
from time import monotonic_ns

from sits_bench.load.access import Access
from sits_bench.load.connection import Connection
from sits_bench.load.dialing import Dialer
from sits_bench.load.readers import Readers

_MAX_IDLE_NS = 3 * 10**9  # vLLM, SGLang and llama.cpp close after 5 s
_OPENED_AT_ONCE = 64  # more would overflow a small listen queue, and each loss costs a second


class Pool:
    def __init__(self, access: Access, readers: Readers, connect_timeout_s: float, *, reuse: bool) -> None:
        self._reuse = reuse
        self._dialer, self._readers, self._connect_timeout_s = Dialer(access), readers, connect_timeout_s
        self._idle: deque[Connection] = deque()
        self._opening = 0

    def take_idle(self) -> Connection | None:
        self._expire()
        while self._idle:
            if (connection := self._idle.pop()).open:
                return connection
        return None

    def give_back(self, connection: Connection) -> None:
        if connection.open and self._reuse:
            self._idle.append(connection)
        elif connection.open:
            connection.close()

    async def connect(self) -> Connection:
        async with asyncio.timeout(self._connect_timeout_s):
            return Connection(*await self._dialer.dial(), self._readers)

    async def keep_spare(self, wanted: int) -> None:
        """A server that takes no second request on a connection often has a thread for each, so it gets no spares."""
        self._expire()
        while self._reuse and (missing := min(wanted - len(self._idle) - self._opening, _OPENED_AT_ONCE)) > 0:
            missing = missing if self._idle else 1  # the first looks the name up for all
            self._opening += missing
            opened = await asyncio.gather(*(self._open_spare() for _ in range(missing)))
            if not all(opened):
                return  # the requests will meet the same failure, and record it

    def stop_reusing(self) -> None:
        self._reuse = False
        while self._idle:
            self._idle.pop().close()

    async def _open_spare(self) -> bool:
        try:
            self.give_back(await self.connect())
            return True
        except OSError:
            return False
        finally:
            self._opening -= 1

    def _expire(self) -> None:
        while self._idle and monotonic_ns() - self._idle[0].idle_since_ns > _MAX_IDLE_NS:
            self._idle.popleft().close()
