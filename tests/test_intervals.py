import numpy as np
import pytest

from benchmarks.error_rates import pass_share
from benchmarks.latency_models import MODELS
from sits_bench.verdict import intervals


@pytest.mark.parametrize("name", MODELS)
def test_the_models_have_the_truths_that_they_claim(name):
    values = MODELS[name].draw(np.random.default_rng(1), 4_000_000)
    assert (values.mean(), np.quantile(values, 0.95)) == pytest.approx((MODELS[name].mean, MODELS[name].p95), rel=0.05)


@pytest.mark.parametrize("figure", ["p95", "mean", "rate"])
@pytest.mark.parametrize("name", MODELS)
def test_a_truth_on_the_bound_seldom_passes(name, figure):
    assert pass_share(MODELS[name], figure, count=4000, runs=200) <= 0.075


@pytest.mark.parametrize("figure", ["p95", "mean", "rate"])
def test_a_truth_well_inside_the_bound_passes(figure):
    assert pass_share(MODELS["independent"], figure, count=2000, runs=100, margin=0.2) >= 0.9


def test_drift_far_from_the_bound_costs_few_samples():
    assert (
        intervals.inflation(np.linspace(20, 21, 2000), 120) < 50 < intervals.inflation(np.linspace(20, 110, 2000), 120)
    )


def test_the_interval_and_the_test_of_the_share_agree():
    random = np.random.default_rng(2)
    for _ in range(200):
        values, bound = random.exponential(size=300), random.uniform(1.5, 4)
        limits, share = (
            intervals.percentile_limits(values, 90, bound, 0.005),
            intervals.exceedance_limits(values, bound, 0.1, 0.005),
        )
        assert (limits.high <= bound, limits.low > bound) == (share.high <= 0.1, share.low > 0.1)


def test_a_queue_that_only_grows_fails():
    values = np.linspace(50, 5000, 400)
    assert intervals.percentile_limits(values, 50, 120, 0.005).low > 120
    assert intervals.mean_limits(values, 120, 0.005).low > 120


def test_a_truth_on_the_bound_seldom_fails():
    random, queue = np.random.default_rng(3), MODELS["queue at 90%"]
    median, runs = queue.mean * np.log(2), [queue.draw(random, 200) for _ in range(400)]
    assert np.mean([intervals.percentile_limits(run, 50, median, 0.005).low > median for run in runs]) <= 0.075
    assert np.mean([intervals.mean_limits(run, queue.mean, 0.005).low > queue.mean for run in runs]) <= 0.075
