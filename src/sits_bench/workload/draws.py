"""Seeded random lengths and arrival times. Draw i is the same however many workers share the draws."""

from collections.abc import Iterator
from itertools import count, repeat

import numpy as np

from sits_bench.inputs.lengths import Length
from sits_bench.settings import Load

DEFAULT_BURSTINESS = 0.25
_BLOCK = 1024


def lengths(length: Length, seed: int, stream: int) -> Iterator[int]:
    if length.low == length.high:
        yield from repeat(length.low)
    random = np.random.default_rng([seed, stream])
    while True:
        if length.shape == "uniform":
            block = random.uniform(length.low - 0.5, length.high + 0.5, _BLOCK)
        elif length.shape == "normal":
            block = random.normal(length.mean, length.deviation, _BLOCK)
        else:
            block = random.lognormal(*length.log_parameters, _BLOCK)
        yield from np.clip(block.round(), length.low, length.high).astype(int).tolist()


def arrivals_s(load: Load) -> Iterator[float]:
    """Gaps are gamma-distributed: shape 1 is a Poisson process, and a smaller shape is burstier."""
    assert load.rate
    if load.arrival == "constant":
        yield from (index / load.rate for index in count())
    shape = load.burstiness or (DEFAULT_BURSTINESS if load.arrival == "bursty" else 1)
    random = np.random.default_rng([load.seed or 0, 0])
    latest = 0.0
    yield latest
    while True:
        block = (latest + random.gamma(shape, 1 / (shape * load.rate), _BLOCK).cumsum()).tolist()
        yield from block
        latest = block[-1]
