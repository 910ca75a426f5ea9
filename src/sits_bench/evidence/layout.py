"""The names inside an evidence folder, and how a file there is replaced."""

import os
from pathlib import Path

MANIFEST = "manifest.json"
SUMMARY = "summary.json"
VERDICT = "verdict.json"
REPORT = "report.html"
JOURNAL = "journal"


def journal_path(folder: Path, piece: int) -> Path:
    return folder / JOURNAL / f"{piece:06}.log"


def parquet_path(folder: Path, table: str, piece: int) -> Path:
    return folder / table / f"{piece:06}.parquet"


def unfinished_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def publish(path: Path) -> None:
    """Put the unfinished file in its place, so that a power cut leaves the old file or the new one."""
    _sync(unfinished_path(path))
    unfinished_path(path).replace(path)
    _sync(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    try:
        unfinished_path(path).write_bytes(content)
        publish(path)
    finally:
        unfinished_path(path).unlink(missing_ok=True)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
