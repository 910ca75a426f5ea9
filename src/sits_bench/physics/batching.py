"""A continuously batching engine as a queue, in virtual time."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

BLOCK_TOKENS = 16


@dataclass(frozen=True)
class EngineModel:
    """A step costs `step_ms`, plus `sequence_ms` for each decoding sequence, plus its share of prefill."""

    step_ms: float = 10
    sequence_ms: float = 0.1
    prefill_tokens_per_s: float = 20_000
    max_batch: int = 64
    step_tokens: int = 2048  # a longer prompt is prefilled over several steps
    kv_tokens: int = 500_000
    prefix_cache: bool = True


@dataclass(eq=False)
class Job:
    input_tokens: int
    output_tokens: int
    blocks: Sequence[int] = ()  # each identifies the prompt up to the end of one whole block
    cached_tokens: int = 0
    prefilled_tokens: int = 0
    generated_tokens: int = 0

    @property
    def finished(self) -> bool:
        return self.generated_tokens >= self.output_tokens


@dataclass
class Engine:
    """First come, first served. A job reserves all its KV on admission, so nothing is ever preempted."""

    model: EngineModel
    waiting: deque[Job] = field(default_factory=deque)
    running: list[Job] = field(default_factory=list)
    reserved_tokens: int = 0
    prompt_tokens_total: int = 0
    cached_tokens_total: int = 0
    generated_tokens_total: int = 0
    _cache: OrderedDict[int, None] = field(default_factory=OrderedDict)

    @property
    def idle(self) -> bool:
        return not self.waiting and not self.running

    def submit(self, job: Job) -> None:
        if job.input_tokens + job.output_tokens > self.model.kv_tokens:
            raise ValueError("the job is larger than the KV cache")
        self.waiting.append(job)

    def remove(self, job: Job) -> None:
        if job in self.running:
            self.running.remove(job)
            self.reserved_tokens -= job.input_tokens + job.output_tokens
        elif job in self.waiting:
            self.waiting.remove(job)

    def step(self) -> tuple[float, list[Job]]:
        """The step's length in seconds, and the jobs that have a new token at its end."""
        self._admit()
        served = [job for job in self.running if job.prefilled_tokens == job.input_tokens]
        decoding, prefilled = len(served), 0
        for job in self.running:
            if taken := min(job.input_tokens - job.prefilled_tokens, self.model.step_tokens - prefilled):
                job.prefilled_tokens += taken
                prefilled += taken
                if job.prefilled_tokens == job.input_tokens:
                    self._remember(job)
                    served.append(job)
        for job in served:
            job.generated_tokens += 1
            if job.finished:
                self.remove(job)
        self.generated_tokens_total += len(served)
        decode_ms = self.model.step_ms + decoding * self.model.sequence_ms
        return decode_ms / 1000 + prefilled / self.model.prefill_tokens_per_s, served

    def _admit(self) -> None:
        while self.waiting and len(self.running) < self.model.max_batch:
            job = self.waiting[0]
            if self.reserved_tokens + job.input_tokens + job.output_tokens > self.model.kv_tokens:
                break
            self.running.append(self.waiting.popleft())
            self.reserved_tokens += job.input_tokens + job.output_tokens
            hits = next((index for index, block in enumerate(job.blocks) if block not in self._cache), len(job.blocks))
            # The last token is always computed, since it gives the first of the output.
            job.cached_tokens = job.prefilled_tokens = min(hits * BLOCK_TOKENS, job.input_tokens - 1)
            self.prompt_tokens_total += job.input_tokens
            self.cached_tokens_total += job.cached_tokens

    def _remember(self, job: Job) -> None:
        for block in reversed(job.blocks) if self.model.prefix_cache else ():  # so that a prompt's end goes first
            self._cache[block] = None
            self._cache.move_to_end(block)
        while len(self._cache) * BLOCK_TOKENS > self.model.kv_tokens:
            self._cache.popitem(last=False)
