"""The append-only journal: on each line a CRC-32, a space, and one batch of rows in JSON."""

import zlib

import msgspec

from sits_bench.evidence.records import Batch

_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(Batch)


def journal_line(batch: Batch) -> bytes:
    payload = _ENCODER.encode(batch)
    return b"%08x %b\n" % (zlib.crc32(payload), payload)


def replay(journal: bytes) -> tuple[Batch, int]:
    """All sound rows, and the number of damaged lines. A torn end is what a crash leaves, and is not damage."""
    rows, damaged, unsound_run = Batch(), 0, 0
    for line in journal.split(b"\n")[:-1]:
        batch = _sound_batch(line)
        if batch is None:
            unsound_run += 1
            continue
        damaged, unsound_run = damaged + unsound_run, 0
        rows.requests += batch.requests
        rows.seconds += batch.seconds
        rows.samples += batch.samples
    return rows, damaged


def _sound_batch(line: bytes) -> Batch | None:
    checksum, _space, payload = line.partition(b" ")
    try:
        return _DECODER.decode(payload) if checksum == b"%08x" % zlib.crc32(payload) else None
    except msgspec.DecodeError:
        return None
