"""One HTTP/1.1 connection on the timed path. The clock is read before anything else is done."""

import asyncio
from time import monotonic_ns

import httptools

from sits_bench.load.reply import Reply

# With no length in bytes, a reply of pings alone or of giant chunks could go on until the time limit.
_MAX_REPLY_BYTES = 2**28


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.connected_ns = self.idle_since_ns = 0
        self.uses = 0
        self.open = True
        self.received_bytes = 0
        self._now = 0
        self._reply: Reply | None = None
        self._answered: asyncio.Future[int] | None = None
        self._parser = httptools.HttpResponseParser(self)
        self._parse = self._parser.feed_data

    def send(self, request: bytes, reply: Reply) -> tuple[int, asyncio.Future[int]]:
        """Gives the time of the write, and a future for the time at which the exchange ended."""
        self._reply, self._answered = reply, asyncio.get_running_loop().create_future()
        self.uses += 1
        self.received_bytes = 0
        sent_ns = monotonic_ns()
        self.transport.write(request)
        return sent_ns, self._answered

    def abandon(self, outcome: str, detail: str | None = None) -> None:
        self._now = monotonic_ns()
        if self._reply:
            self._reply.end(self._now, outcome, detail)
        self.close()

    def close(self) -> None:
        self.open = False
        self.transport.abort()
        self._release()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]  # uvloop's transports are not subclasses

    def data_received(self, data: bytes) -> None:
        self._now = monotonic_ns()
        self.received_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserCallbackError:
            raise  # our bug, which must not be blamed on the server
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.abandon("malformed_http", str(error))
        if self.received_bytes > _MAX_REPLY_BYTES:
            self.abandon("runaway_reply")

    def connection_lost(self, error: Exception | None) -> None:
        self._now, self.open = monotonic_ns(), False
        if self._reply and self.received_bytes:  # without a byte, the sender decides whether to try again
            self._reply.end(self._now, "disconnected", str(error) if error else None)
        self._release()

    def on_headers_complete(self) -> None:
        if self._reply:
            self._reply.status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        if reply := self._reply:
            reply.feed(body, self._now)
            if reply.outcome:
                self.close()

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() < 200:
            return
        if self._reply:
            self._reply.end(self._now)
        if self._reply and self._parser.should_keep_alive():
            self._release()
        else:
            self.close()

    def _release(self) -> None:
        self.idle_since_ns = self._now
        if self._answered and not self._answered.done():
            self._answered.set_result(self._now)
        self._reply = self._answered = None
