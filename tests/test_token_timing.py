"""Which event is the first token, and how tokens are counted. The numbers are those of docs/pitfalls.md."""

import pytest

from sits_bench import Server
from tests.support.running import certify, codes, measure, outcomes, records
from tests.support.scripted import DONE, Head, delta, event, healthy, words


def test_bug_01_an_early_role_chunk_is_not_the_first_token(serve):
    summary = measure(serve(lambda order: healthy(order, ttft=0.2))).summary
    assert summary["ttft_ms"]["p50"] >= 200
    assert summary["first_frame_ms"]["p50"] < 100


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_bug_02_reasoning_starts_the_clock_and_the_answer_is_timed_beside_it(serve, field):
    def thinks(order):
        yield from words(5, 0.04, field)
        yield from words(5)
        yield delta("length") + order.usage()

    summary = measure(serve(thinks)).summary
    assert summary["ttft_ms"]["p50"] < 100
    assert summary["first_answer_ms"]["p50"] >= 200


def test_bug_03_a_reply_of_reasoning_alone_is_a_success(serve):
    summary = measure(serve(lambda order: [*words(10, field="reasoning"), delta("length") + order.usage()])).summary
    assert (summary["requests"]["ok"], summary["output_tokens"]["total"]) == (4, 40)
    assert summary["first_answer_ms"] is None
    assert summary["figures"]["first_answer_ms"]["missing"]


@pytest.mark.parametrize("declared", [{}, {"completion_tokens_details": {"reasoning_tokens": 6}}])
def test_bug_04_hidden_reasoning_makes_ttft_and_tpot_unmeasurable(serve, declared):
    server = serve(lambda order: [0.01, *words(4), delta("length") + order.usage(10, **declared)])
    result = certify(server, {"concurrency": 1, "requests": 30}, {"figure": "load.tpot_ms.p50", "max": 1000})
    stage = result.summary["stages"]["load"]
    assert (stage["ttft_ms"], stage["tpot_ms"]) == (None, None)
    assert "hidden_tokens" in codes(result)
    assert outcomes(result) == ["INCONCLUSIVE"]


def test_bug_05_tool_calls_are_timed_and_the_workload_offers_no_tools(serve):
    call = delta(tool_calls=[{"index": 0, "function": {"arguments": "x"}}])
    server = serve(lambda order: [0.1, *[call, 0.01] * 10, delta("tool_calls") + order.usage()])
    summary = measure(server).summary
    assert summary["ttft_ms"]["p50"] >= 100
    assert summary["tpot_ms"]["p50"] >= 9
    assert not any("tools" in order.body for order in server.orders)


def test_bug_06_one_chunk_may_hold_the_token_the_finish_and_the_usage(serve):
    choice = {"delta": {"content": "Yes"}, "finish_reason": "stop"}
    server = serve(lambda order: [0.05, event({"choices": [choice], "usage": {"completion_tokens": 1}}), 0.05, DONE])
    result = measure(server, force_length=False)
    assert result.summary["requests"]["ok"] == 4
    assert result.summary["ttft_ms"] == result.summary["e2e_ms"]
    assert result.summary["ttft_ms"]["p50"] >= 50
    assert result.summary["tpot_ms"] is None


def test_bug_07_chunks_of_several_tokens_are_not_counted_as_tokens(serve):
    server = serve(lambda order: [*words(5, 0.03, text=" two words"), delta("length") + order.usage()])
    summary = measure(server).summary
    assert (summary["output_tokens"]["mean"], summary["output_tokens"]["per_chunk"]) == (10, 2)
    assert summary["tpot_ms"]["mean"] == pytest.approx(summary["inter_chunk_ms"]["mean"] * 4 / 9, rel=0.02)


def test_bug_08_ttft_does_not_leak_into_tpot(serve):
    result = measure(serve(lambda order: healthy(order, ttft=0.3, gap=0.005)), requests=2)
    spans = [(row["last_token_ns"] - row["first_token_ns"]) / 9e6 for row in records(result)]
    assert result.summary["tpot_ms"]["mean"] == pytest.approx(sum(spans) / 2)
    assert 4 < result.summary["tpot_ms"]["mean"] < 25


def test_bug_09_a_late_usage_chunk_does_not_move_the_end(serve):
    result = measure(serve(lambda order: [*words(10), 0.3, delta("length") + order.usage()]), requests=2)
    assert result.summary["e2e_ms"]["max"] < 250
    assert all(row["ended_ns"] - row["last_token_ns"] >= 290e6 for row in records(result))


def word_tokenizer(folder):
    from tokenizers import Tokenizer

    model = '{"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}'
    source = (
        f'{{"version": "1.0", "added_tokens": [], "pre_tokenizer": {{"type": "WhitespaceSplit"}}, "model": {model}}}'
    )
    assert Tokenizer.from_str(source)
    (folder / "tokenizer.json").write_text(source)
    return str(folder)


def test_bug_10_the_servers_count_beats_a_tokenizers(serve, tmp_path):
    server = serve(lambda order: [*words(10, text=" "), delta("length") + order.usage()])
    result = measure(Server(server.url, tokenizer=word_tokenizer(tmp_path)))
    assert result.summary["output_tokens"]["mean"] == 10
    assert "estimate" not in result.summary["figures"]["output_tokens_per_s"]


def without_usage(order):
    return [0.005, *words(order.tokens // 2, text=" two words"), delta("length"), DONE]


def test_bug_11_without_usage_counts_are_estimates_and_settle_no_throughput(serve):
    criteria = {"figure": "load.output_tokens_per_s", "min": 1}, {"figure": "load.ttft_ms.p50", "max": 5000}
    result = certify(serve(without_usage, everything=True), {"concurrency": 1, "requests": 60}, *criteria)
    stage = result.summary["stages"]["load"]
    assert (stage["requests"]["ok"], stage["output_tokens"]["mean"]) == (60, 5)
    assert stage["figures"]["output_tokens_per_s"]["estimate"]
    assert outcomes(result) == ["INCONCLUSIVE", "PASS"]


def test_bug_11_a_local_tokenizer_improves_the_estimate(serve, tmp_path):
    result = measure(Server(serve(without_usage, everything=True).url, tokenizer=word_tokenizer(tmp_path)))
    assert {(row["counted_by"], row["output_tokens"]) for row in records(result)} == {("tokenizer", 10)}
    assert "estimated_counts" in codes(result)


def test_bug_12_only_tokens_inside_the_window_count_and_a_cut_is_no_failure(serve):
    # Four tokens come at once and the rest long after the deadline, so spreading them evenly would not do.
    server = serve(lambda order: [*words(4), 30, *words(6)])
    summary = measure(server, concurrency=2, duration=0.8, grace=0.1).summary
    assert summary["output_tokens_per_s"] * summary["window_s"] == pytest.approx(8)
    assert (summary["requests"]["failed"], summary["requests"]["unfinished"]) == (0, 2)


def test_bug_12_a_reply_that_ends_after_the_deadline_keeps_its_latency(serve):
    server = serve(lambda order: [*words(4), 1.2, *words(6), delta("length") + order.usage()])
    summary = measure(server, duration=0.6).summary
    assert summary["output_tokens_per_s"] * summary["window_s"] == pytest.approx(4)
    assert summary["e2e_ms"]["p50"] >= 1200


def test_bug_12_warm_up_is_outside_every_figure(serve):
    result = measure(serve(lambda order: healthy(order, ttft=0.8 if order.index == 0 else 0.005)), warmup=1)
    summary = result.summary
    assert (summary["requests"]["total"], summary["requests"]["warmup"]) == (4, 1)
    assert summary["ttft_ms"]["max"] < 700
    assert summary["output_tokens_per_s"] * summary["window_s"] == pytest.approx(40)
    assert summary["inter_chunk_ms"]["count"] == 36


def test_bug_26_the_content_type_decides_nothing(serve):
    assert measure(serve(lambda order: [Head(200, "application/json"), *healthy(order)])).summary["requests"]["ok"] == 4


@pytest.mark.parametrize("stream", [True, False])
def test_bug_12_warm_up_requests_bring_no_free_work_into_a_counted_stage(serve, stream):
    summary = measure(
        serve(lambda order: healthy(order, ttft=0.3, gap=0.0005)), concurrency=8, requests=16, warmup=8, stream=stream
    ).summary
    assert summary["requests_per_s"] <= 8 / 0.3


def test_bug_11_without_usage_a_capped_reply_passes_no_latency_that_depends_on_length(serve):
    server = serve(lambda order: [*words(min(24, order.tokens), 0.0005), delta("length")], everything=True)
    result = certify(
        server, {"concurrency": 1, "requests": 30, "output_tokens": 512}, {"figure": "load.e2e_ms.p50", "max": 5000}
    )
    assert outcomes(result) == ["INCONCLUSIVE"]


def test_a_character_spelled_in_several_tokens_is_not_hidden_reasoning(serve):
    summary = measure(serve(lambda order: [0.01, *words(4, text="血"), delta("length") + order.usage()])).summary
    assert (summary["ttft_ms"]["count"], summary["tpot_ms"]["count"]) == (4, 4)
