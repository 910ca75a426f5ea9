"""Prompts of a chosen length, by the server's count."""

import math

from sits_bench.evidence.manifest import Calibration
from sits_bench.workload.conversation import Turn, user_says
from sits_bench.workload.words import filler

_GOLDEN = (math.sqrt(5) - 1) / 2
_PREFIX_KEY = -1


def words_for(tokens: float, calibration: Calibration, key: int) -> int:
    """Rounded up or down by the key, so that the mean is right even when a word is several tokens."""
    exact = (tokens - calibration.template_tokens) / calibration.tokens_per_word
    return max(1, math.floor(exact + (key * _GOLDEN + 0.5) % 1))


def scatter(tokens: int, calibration: Calibration) -> int:
    """How far one prompt may be from its length, where words differ in theirs: about four standard deviations."""
    per_word = calibration.tokens_per_word
    return 0 if per_word == 1 else math.ceil(2 * math.sqrt(tokens / per_word) + per_word)


def shortest_prompt(calibration: Calibration) -> int:
    return round(calibration.template_tokens + calibration.tokens_per_word)


def opening_turn(
    tokens: int, output_tokens: int | None, shared_tokens: int, calibration: Calibration, nonce: int, key: int
) -> Turn:
    words = words_for(tokens, calibration, key)
    shared_words = min(round(shared_tokens / calibration.tokens_per_word), words - 1)
    text = filler(nonce, key, words - shared_words)
    if shared_words:
        text = f"{filler(nonce, _PREFIX_KEY, shared_words)} {text}"
    return Turn(user_says(text), output_tokens, tokens, math.ceil(calibration.template_tokens) + shared_tokens)


def later_turn(tokens: int, output_tokens: int | None, calibration: Calibration, nonce: int, key: int) -> Turn:
    return Turn(user_says(filler(nonce, key, words_for(tokens, calibration, key))), output_tokens)
