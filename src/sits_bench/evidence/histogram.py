"""Durations in DDSketch's logarithmic bins: any two histograms merge by adding, and quantiles are within 1%."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

GROWTH = 1.02
BINS = 2048  # up to years

Counts = NDArray[np.int64]


def bin_counts(durations_ns: ArrayLike) -> Counts:
    scaled = np.log(np.maximum(durations_ns, 1)) / math.log(GROWTH)
    return np.bincount(scaled.astype(np.int64), minlength=BINS)


def sparse(counts: Counts) -> tuple[list[int], list[int]]:
    bins = np.flatnonzero(counts)
    return bins.tolist(), counts[bins].tolist()


def middles_ms() -> NDArray[np.float64]:
    return np.asarray(GROWTH ** (np.arange(BINS) + 0.5) / 1e6)
