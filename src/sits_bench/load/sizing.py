"""Prompt lengths by the server's own count, and whether they fit its context."""

import os
from dataclasses import dataclass

from sits_bench.errors import BadInput, CannotMeasure
from sits_bench.evidence.manifest import Calibration
from sits_bench.load.bodies import BodyShape
from sits_bench.load.probe import Prober
from sits_bench.text import Text, _
from sits_bench.workload.conversation import Message, message_text, user_says
from sits_bench.workload.synthetic import words_for
from sits_bench.workload.tokenizer import CountTokens
from sits_bench.workload.words import filler

_FEW_WORDS, _MORE_WORDS = 2, 34
_CLOSE_ENOUGH = 0.005
_TRUNCATED_BELOW = 0.85


@dataclass
class Ruler:
    """Measures a prompt by sending it. No two trial prompts, and none of a run, start alike."""

    prober: Prober
    shape: BodyShape | None  # none if the server never counts
    count_locally: CountTokens | None

    def tokens(self, messages: list[Message], what: Text) -> int | None:
        if not self.shape:
            return self.count_locally("\n".join(map(message_text, messages))) if self.count_locally else None
        answer = self.prober.ask(self.shape, messages, 2, force=True)
        if answer.refused and answer.reply.status in (400, 413, 422, 424):
            words = self.prober.access.quotable(answer.reply.detail or "")
            raise BadInput(
                _(
                    "The server refuses {what} ({words}); shorten it, or raise the server's context.",
                    what=what,
                    words=words,
                )
            )
        if answer.reply.input_tokens is None and answer.reply.outcome not in ("complete", "empty_reply"):
            raise CannotMeasure(self.prober.explain_answer(answer))
        return answer.reply.input_tokens

    def rough_calibration(self) -> Calibration:
        few, more = self._filler_tokens(_FEW_WORDS), self._filler_tokens(_MORE_WORDS)
        if few is None or more is None or more <= few:
            return Calibration()
        per_word = (more - few) / (_MORE_WORDS - _FEW_WORDS)
        template = max(0, few - per_word * _FEW_WORDS)
        return Calibration(template, per_word, "server" if self.shape else "tokenizer")

    def refine(self, calibration: Calibration, tokens: int) -> Calibration:
        """At the length that will be used. This also catches a server that cuts long prompts without a word."""
        for _attempt in range(3):
            words = words_for(tokens, calibration, 0)
            if calibration.counted_by == "nobody" or words <= _MORE_WORDS:
                break
            expected = calibration.template_tokens + words * calibration.tokens_per_word
            counted = self._filler_tokens(words, _("a prompt of {tokens} tokens", tokens=tokens)) or expected
            if abs(counted - expected) <= max(0.5, _CLOSE_ENOUGH * expected):
                break
            if counted < _TRUNCATED_BELOW * expected and self._stops_growing(words, counted):
                raise truncated(tokens, round(counted))
            per_word = max(0.01, (counted - calibration.template_tokens) / words)
            calibration = Calibration(calibration.template_tokens, per_word, calibration.counted_by)
        return calibration

    def _stops_growing(self, words: int, counted: float) -> bool:
        return (self._filler_tokens(round(words * 1.2)) or 0) < counted * 1.05

    def _filler_tokens(self, words: int, what: Text | None = None) -> int | None:
        text = filler(int.from_bytes(os.urandom(6)), 0, words)
        return self.tokens(user_says(text), what or _("a trial prompt"))


def truncated(asked: int, counted: int) -> BadInput:
    return BadInput(
        _(
            "The server silently cut a prompt of about {asked} tokens to {counted}; shorten it, or raise the context.",
            asked=asked,
            counted=counted,
        )
    )
