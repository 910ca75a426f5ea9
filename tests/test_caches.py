"""A cold workload stays cold. The numbers are those of docs/pitfalls.md."""

import json
from pathlib import Path

import pytest

from sits_bench import Server
from tests.support.running import certify, codes, measure, outcomes, records
from tests.support.scripted import healthy


def test_bug_32_one_seed_repeats_the_lengths_and_never_the_text(serve):
    server = serve()
    results = [measure(server, requests=40, concurrency=4, input_tokens="20-60", seed=7) for _ in range(2)]
    lengths = [[row["asked_input_tokens"] for row in sorted(records(r), key=lambda row: row["id"])] for r in results]
    assert lengths[0] == lengths[1]
    assert len({order.text.split()[0] for order in server.load[:40]}) == 40
    assert len({tuple(order.text.split()[:4]) for order in server.load}) == 80
    assert len({json.loads((r.folder / "manifest.json").read_text())["stages"][0]["nonce"] for r in results}) == 2


def test_bug_32_hits_in_the_usage_make_the_run_invalid(serve):
    server = serve(lambda order: healthy(order, prompt_tokens_details={"cached_tokens": 96}))
    result = certify(
        server, {"concurrency": 1, "requests": 30, "input_tokens": 128}, {"figure": "load.ttft_ms.p50", "max": 5000}
    )
    assert "warm_cache" in codes(result, "invalid")
    assert outcomes(result) == ["INCONCLUSIVE"]


@pytest.mark.parametrize(("hits_each", "warm"), [(7, False), (96, True)])
def test_bug_32_the_engines_counter_is_a_second_witness(serve, hits_each, warm):
    server = serve(
        pages={
            "/metrics": lambda: f'vllm:prefix_cache_hits_total{{engine="0"}} {9000 + hits_each * len(server.load)}\n'
        }
    )
    assert ("warm_cache" in codes(measure(server, input_tokens=128))) == warm


def test_a_cached_chat_template_is_no_contamination(serve):
    server = serve(lambda order: healthy(order, prompt_tokens_details={"cached_tokens": order.template_tokens + 1}))
    assert "warm_cache" not in codes(measure(server))


def test_bug_33_warm_up_and_trials_share_no_prompt_with_the_measurement(serve):
    server = serve()
    measure(server, warmup=8, requests=8, input_tokens=200)
    openings = [tuple(order.text.split()[:4]) for order in server.orders if "OK" not in order.text]
    assert len(set(openings)) == len(openings) >= 19


@pytest.mark.parametrize("hardware", [None, "card.yaml"])
def test_bug_33_a_long_prompt_answered_at_once_cannot_pass(serve, hardware):
    Path("card.yaml").write_text("{name: Without its FLOPS, active_parameters_billions: 8}")
    result = certify(
        Server(serve().url, hardware=hardware),
        {"concurrency": 1, "requests": 30, "input_tokens": 21000},
        {"figure": "load.ttft_ms.p50", "max": 5000},
    )
    assert "implausible_prefill" in codes(result)
    assert outcomes(result) == ["INCONCLUSIVE"]


@pytest.mark.parametrize(
    ("limits", "beyond"),
    [("tflops: 2", True), ("bandwidth_gb_s: 100", True), ("tflops: 20000\nbandwidth_gb_s: 50000", False)],
)
def test_bug_34_a_cache_that_reports_nothing_is_caught_by_physics(serve, limits, beyond):
    Path("card.yaml").write_text(f"name: Card\nactive_parameters_billions: 8\n{limits}\n")
    result = measure(Server(serve().url, hardware="card.yaml"), input_tokens=1000)
    assert ("beyond_physics" in codes(result, "invalid")) == beyond
    assert {"name": "devices", "value": "1 x Card", "origin": "attested"} in result.summary["subject"]


def test_bug_34_a_cache_that_outlives_a_run_gets_no_hits_from_the_next(simulate):
    url = simulate("--step-ms", "1")
    Path("prompts.jsonl").write_text(json.dumps({"prompt": "the same long question " * 40}))
    for load in ({"input_tokens": 200, "seed": 1}, {"dataset": "prompts.jsonl", "requests": 4}) * 2:
        assert measure(url, **load).summary["input_tokens"]["cached_mean"] == 0


def test_sharing_that_was_asked_for_hits_the_cache_and_is_valid(simulate):
    result = measure(simulate("--step-ms", "1"), input_tokens=400, shared_prefix_tokens=300, warmup=1)
    assert 280 <= result.summary["input_tokens"]["cached_mean"] <= 304
    assert result.summary["input_tokens"]["mean"] == 400
    assert "warm_cache" not in codes(result)


def test_verbatim_prompts_are_sent_as_they_are(serve):
    server = serve()
    Path("prompts.csv").write_text("prompt\n头痛三天\n")
    measure(server, dataset="prompts.csv", requests=3, verbatim=True)
    assert [order.text for order in server.load] == ["头痛三天"] * 3


def test_a_conversations_own_history_may_be_cached_even_when_nobody_counts_it(simulate):
    assert "warm_cache" not in codes(measure(simulate("--step-ms", "1", "--fault", "no-usage"), turns=3, requests=12))
