"""A length in tokens, fixed or distributed, as users write it."""

import math
import re
from typing import Literal

import msgspec

from sits_bench.errors import BadInput
from sits_bench.text import _

MAX_TOKENS = 10_000_000
_NUMBER = r"\s*(\d{1,9}(?:\.\d+)?)\s*"


class Length(msgspec.Struct, frozen=True):
    """Every draw lies between `low` and `high`, so that the context limit can be checked beforehand."""

    shape: Literal["uniform", "normal", "lognormal"]
    mean: float
    deviation: float
    low: int
    high: int

    @property
    def log_parameters(self) -> tuple[float, float]:
        return _log_parameters(self.mean, self.deviation)


def parse_length(typed: int | str) -> Length:
    """`128`, `64-256`, `normal:512,64` or `lognormal:512,300` (mean and standard deviation)."""
    words, length = str(typed).strip().lower(), None
    if span := re.fullmatch(r"(\d{1,9})(?:\s*(?:-|\.\.)\s*(\d{1,9}))?", words):
        low, high = int(span[1]), int(span[2] or span[1])
        length = Length("uniform", (low + high) / 2, (high - low) / math.sqrt(12), low, high)
    elif (named := re.fullmatch(f"(normal|lognormal):{_NUMBER},{_NUMBER}", words)) and float(named[2]) >= 1:
        mean, deviation = float(named[2]), float(named[3])
        if named[1] == "normal":
            reach = min(3 * deviation, mean - 1)  # as far down as up, which keeps the mean
            length = Length("normal", mean, deviation, round(mean - reach), round(mean + reach))
        else:
            centre, spread = _log_parameters(mean, deviation)
            low, high = (max(1, round(math.exp(centre + side * 3 * spread))) for side in (-1, 1))
            length = Length("lognormal", mean, deviation, low, high)
    if length is None or not 1 <= length.low <= length.high <= MAX_TOKENS:
        raise BadInput(
            _(
                "'{typed}' is not a length in tokens; write it like 128, 64-256, normal:512,64 or lognormal:512,300.",
                typed=typed,
            )
        )
    return length


def _log_parameters(mean: float, deviation: float) -> tuple[float, float]:
    variance = math.log1p((deviation / mean) ** 2)
    return math.log(mean) - variance / 2, math.sqrt(variance)
