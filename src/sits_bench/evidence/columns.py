"""How analysis sees the tables: batches of columns, with no word of files."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from sits_bench.evidence.histogram import Counts
from sits_bench.evidence.manifest import Manifest, Stage


class Columns(Protocol):
    def __getitem__(self, name: str) -> NDArray[Any]:
        """Numbers as float64 with NaN for null, flags as bool, text as objects with '' for null."""


class Source(Protocol):
    manifest: Manifest
    damage: list[str]

    def batches(self, table: str, stage: Stage) -> Iterator[Columns]: ...

    def histogram(self, name: Literal["gap", "lag", "backlog"], stage: Stage) -> Counts:
        """Merged over the measured window."""
