"""How often a criterion passes when the truth lies on its bound. One JSON line for each case."""

import argparse
import json

import numpy as np

from benchmarks.latency_models import MODELS, Model
from sits_bench.verdict import intervals


def pass_share(model: Model, figure: str, count: int, runs: int, margin: float = 0, seed: int = 1) -> float:
    """`margin` puts the truth that far inside the bound."""
    random, risk, passes = np.random.default_rng(seed), intervals.risk_of(0.95), 0
    for _ in range(runs):
        values = model.draw(random, count)
        if figure == "p95":
            bound = model.p95 / (1 - margin)
            passes += intervals.percentile_limits(values, 95, bound, risk).high <= bound
        elif figure == "mean":
            bound = model.mean / (1 - margin)
            passes += intervals.mean_limits(values, bound, risk).high <= bound
        else:  # the series as work done in each moment
            bound, blocks = model.mean * (1 - margin), values.reshape(20, -1).mean(axis=1)
            passes += intervals.rate_limits(blocks, bound, risk).low >= bound
    return passes / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--counts", default="200,1000,10000")
    parser.add_argument("--margin", type=float, default=0, help="put the truth this share inside the bound")
    options = parser.parse_args()
    for name, model in MODELS.items():
        for figure in ("p95", "mean", "rate"):
            counts = map(int, options.counts.split(","))
            shares = {count: pass_share(model, figure, count, options.runs, options.margin) for count in counts}
            print(json.dumps({"model": name, "figure": figure, "passed_by_count": shares}), flush=True)


if __name__ == "__main__":
    main()
