"""Server-sent events, framed on bytes so that the result cannot depend on where a read ended."""

MAX_EVENT_BYTES = 16 * 2**20
_BOM = b"\xef\xbb\xbf"
_OTHER_FIELDS = (b"id", b"retry")


class EventTooLarge(Exception):
    pass


class EventStream:
    """Gives the data of each message. Whatever is not an event (a plain body, an unframed error) goes to `stray`."""

    __slots__ = ("_after_cr", "_data", "_data_bytes", "_line", "_name", "_settled", "stray")

    def __init__(self) -> None:
        self.stray = bytearray()
        self._line = bytearray()
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._name = b""
        self._after_cr = False
        self._settled = True

    def feed(self, received: bytes) -> list[bytes]:
        # Nearly every read is exactly one event.
        if self._settled and received[:6] == b"data: " and received[-2:] == b"\n\n" and 13 not in received:
            data = received[6:-2]
            if 10 not in data and 0 < len(data) <= MAX_EVENT_BYTES:
                return [data]
        messages: list[bytes] = []
        if not received:
            return messages
        lines = received[1:] if self._after_cr and received[0] == 10 else received
        self._after_cr = received[-1] == 13
        for piece in lines.splitlines(keepends=True):  # of bytes, which ends lines on CR and LF alone
            self._line += piece.rstrip(b"\r\n")
            if len(self._line) + self._data_bytes + len(self.stray) > MAX_EVENT_BYTES:
                raise EventTooLarge
            if piece[-1] in b"\r\n":
                self._end_line(messages)
        self._settled = not (self._line or self._data or self._name or self._after_cr)
        return messages

    def close(self) -> list[bytes]:
        """The last message, if the stream ended without the blank line after it."""
        messages: list[bytes] = []
        if self._line:
            self._end_line(messages)
        self._end_line(messages)
        return messages

    def _end_line(self, messages: list[bytes]) -> None:
        line = bytes(self._line).removeprefix(_BOM)
        self._line.clear()
        field, _colon, value = line.partition(b":")
        if not line:
            self._end_event(messages)
        elif field == b"data":
            self._data.append(value.removeprefix(b" "))
            self._data_bytes += len(line)
        elif field == b"event":
            self._name = value.strip()
        elif field and field not in _OTHER_FIELDS:
            self.stray += line + b"\n"

    def _end_event(self, messages: list[bytes]) -> None:
        data = b"\n".join(self._data)
        if self._name == b"error":
            self.stray += (data or b"error") + b"\n"
        elif data and (self._name in (b"", b"message") or data.lstrip().startswith(b"{")):
            messages.append(data)
        self._data, self._data_bytes, self._name = [], 0, b""
