"""Filler text whose length in tokens is predictable without a tokenizer.

The words are common and all four letters long. Nearly every vocabulary holds each as one token, and a vocabulary that
splits them splits all alike, so one measured ratio of tokens to words holds for every prompt.
"""

from functools import cache
from pathlib import Path

import numpy as np

WORDS = Path(__file__).with_name("words.txt").read_text().split()
TAG_WORDS = 5
_WORD_CHARS = 5  # with its space
_CORPUS_WORDS = 2**16
_STRIDE = 10_515_434_017_369  # shares no factor with len(WORDS), so no two keys have one tag


def tag(nonce: int, key: int, count: int = TAG_WORDS) -> str:
    """Words that no other key has. The first differs for any len(WORDS) keys in a row."""
    value, words = nonce + key * _STRIDE, []
    for _ in range(count):
        value, digit = divmod(value, len(WORDS))
        words.append(WORDS[digit])
    return " ".join(words)


def filler(nonce: int, key: int, count: int) -> str:
    """`count` words that start with the key's tag."""
    if count <= TAG_WORDS:
        return tag(nonce, key, count)
    start = (nonce + key * _STRIDE) % _CORPUS_WORDS * _WORD_CHARS
    end = start + (count - TAG_WORDS) * _WORD_CHARS
    return tag(nonce, key) + _corpus(end // (_CORPUS_WORDS * _WORD_CHARS) + 1)[start:end]


@cache
def _corpus(repeats: int) -> str:
    if repeats > 1:
        return _corpus(1) * repeats
    spaced = np.array([f" {word}" for word in WORDS], dtype=f"S{_WORD_CHARS}")
    return spaced[np.random.default_rng(0).integers(len(WORDS), size=_CORPUS_WORDS)].tobytes().decode()
