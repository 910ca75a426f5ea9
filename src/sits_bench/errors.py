"""Errors that users can put right. Each is one sentence with the cause and the remedy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sits_bench.text import Text


class SitsError(Exception):
    def __init__(self, text: Text) -> None:
        super().__init__(text)
        self.text = text


class BadInput(SitsError):
    """A flag, a file or a name is wrong."""


class CannotMeasure(SitsError):
    """The input was sound, but the server or this machine did not allow a measurement."""
