"""Connections to one server, opened ahead of need and without a cap."""

import asyncio
import contextlib
from collections import deque
from time import monotonic_ns

from sits_bench.load.access import Access
from sits_bench.load.connection import Connection

_MAX_IDLE_NS = 3 * 10**9  # vLLM, SGLang and llama.cpp close after 5 s
_OPENED_AT_ONCE = 64  # more would overflow a small listen queue, and each loss costs a second


class Pool:
    def __init__(self, access: Access, connect_timeout_s: float, *, reuse: bool) -> None:
        self.reuse = reuse
        self._access = access
        self._connect_timeout_s = connect_timeout_s
        self._tls = access.tls_context() if access.address.scheme == "https" else None
        first_hop = access.proxy or access.address
        self._peer = (first_hop.host, first_hop.port)
        self._idle: deque[Connection] = deque()
        self._opening = 0

    def take_idle(self) -> Connection | None:
        self._expire()
        while self._idle:
            if (connection := self._idle.pop()).open:
                return connection
        return None

    def give_back(self, connection: Connection) -> None:
        if connection.open and self.reuse:
            self._idle.append(connection)
        elif connection.open:
            connection.close()

    async def connect(self) -> Connection:
        loop, connection = asyncio.get_running_loop(), Connection()
        tunnel = _Tunnel() if self._tls and self._access.proxy else None
        async with asyncio.timeout(self._connect_timeout_s):
            transport, _protocol = await loop.create_connection(lambda: tunnel or connection, *self._peer)
            try:
                # uvloop holds a write until the end of its turn, unless the write overfills the buffer.
                transport.set_write_buffer_limits(0)
                self._peer = (transport.get_extra_info("peername") or self._peer)[:2]  # look the name up only once
                if tunnel:
                    await tunnel.open(transport, self._access)
                if self._tls:
                    secure = await loop.start_tls(
                        transport, connection, self._tls, server_hostname=self._access.address.host
                    )
                    connection.connection_made(secure or transport)
            except BaseException as error:
                transport.abort()
                if isinstance(error, RuntimeError):  # uvloop's word for a transport that the peer closed meanwhile
                    raise ConnectionResetError(str(error)) from None
                raise
        connection.connected_ns = connection.idle_since_ns = monotonic_ns()
        return connection

    async def keep_spare(self, wanted: int) -> None:
        """A server that takes no second request on a connection often has a thread for each, so it gets no spares."""
        self._expire()
        while self.reuse and (missing := min(wanted - len(self._idle) - self._opening, _OPENED_AT_ONCE)) > 0:
            self._opening += missing
            opened = await asyncio.gather(*(self._open_spare() for _ in range(missing)))
            if not all(opened):
                return  # the requests will meet the same failure, and record it

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _open_spare(self) -> bool:
        try:
            with contextlib.suppress(OSError):
                self._idle.append(await self.connect())
                return True
            return False
        finally:
            self._opening -= 1

    def _expire(self) -> None:
        while self._idle and monotonic_ns() - self._idle[0].idle_since_ns > _MAX_IDLE_NS:
            self._idle.popleft().close()


class _Tunnel(asyncio.Protocol):
    """Asks a proxy to pass TLS through."""

    def __init__(self) -> None:
        self._head = b""
        self._answered = asyncio.Event()

    async def open(self, transport: asyncio.Transport, access: Access) -> None:
        headers = {"Host": access.address.authority} | access.proxy_headers
        lines = [
            f"CONNECT {access.address.authority} HTTP/1.1",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        transport.write("\r\n".join([*lines, "", ""]).encode())
        await self._answered.wait()
        if self._head.split()[1:2] != [b"200"]:
            raise ConnectionRefusedError("proxy: " + self._head.partition(b"\r")[0][:100].decode(errors="replace"))

    def data_received(self, data: bytes) -> None:
        self._head += data
        if b"\r\n\r\n" in self._head or len(self._head) > 65536:
            self._answered.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._answered.set()
