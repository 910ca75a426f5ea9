"""The workload is the one that was asked for. The numbers are those of docs/pitfalls.md."""

import json
import statistics

import pytest

from sits_bench import BadInput
from tests.support.running import certify, codes, measure, outcomes, records
from tests.support.scripted import delta, healthy, refusal, words

TOKENIZERS = {
    "words": lambda text: len(text.split()),
    "characters": len,
    "quarters": lambda text: len(text) // 4,
    "uneven": lambda text: sum(1 + (word[0] in "bcds") for word in text.split()),
}


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize("asked", [64, 2000])
def test_bugs_13_and_14_prompts_are_as_long_as_asked_by_the_servers_count(serve, name, asked):
    server = serve(count=TOKENIZERS[name])
    result = measure(server, input_tokens=asked, requests=48, concurrency=4)
    counted = statistics.mean(order.prompt_tokens for order in server.load)
    assert counted == pytest.approx(asked, rel=0.02, abs=2)
    assert result.summary["input_tokens"]["mean"] == pytest.approx(counted)
    assert result.summary["input_tokens"]["asked_mean"] == asked


def test_bug_13_prompts_of_another_length_make_the_run_invalid(serve):
    result = measure(
        serve(lambda order: [*words(10), delta("length") + order.usage(prompt_tokens=140)]), input_tokens=128
    )
    assert "wrong_prompt_length" in codes(result, "invalid")
    assert not result.summary["valid"]


def test_distributed_lengths_reach_the_server(serve):
    server = serve()
    result = measure(server, input_tokens="50-400", requests=40, concurrency=4, seed=1)
    assert sorted(order.prompt_tokens for order in server.load) == sorted(
        row["asked_input_tokens"] for row in records(result)
    )
    assert len({order.prompt_tokens for order in server.load}) > 30


def never_forced(order):
    return healthy(order, tokens=min(4, order.tokens))


def test_bug_15_where_length_cannot_be_forced_only_criteria_on_length_are_open(serve):
    criteria = [{"figure": f"load.{name}", "max": 5000} for name in ("ttft_ms.p50", "e2e_ms.p50", "requests.failed")]
    result = certify(serve(never_forced, everything=True), {"concurrency": 1, "requests": 60}, *criteria)
    assert result.summary["stages"]["load"]["output_tokens"]["mean"] == 4
    assert {"length_not_forced", "other_output_length"} <= codes(result)
    assert outcomes(result) == ["PASS", "INCONCLUSIVE", "PASS"]


def test_bug_16_forcing_is_sent_and_every_reply_is_checked(serve):
    server = serve(lambda order: healthy(order, tokens=9 if order.index == 3 else 10))
    assert measure(server).summary["failures"] == {"short_reply": 1}
    assert all(order.body["ignore_eos"] for order in server.load)


def test_a_talkative_model_in_the_preflight_is_not_taken_for_forcing(serve):
    server = serve(
        lambda order: healthy(order, tokens=order.tokens if order.index < 0 else 3 + order.index), everything=True
    )
    result = certify(server, {"concurrency": 1, "requests": 4}, {"figure": "load.requests.failed", "max": 0})
    assert result.summary["stages"]["load"]["requests"]["failed"] == 0
    assert outcomes(result) == ["INCONCLUSIVE"]


def test_bug_17_the_cap_is_max_tokens_and_a_runaway_reply_is_ended(serve):
    server = serve(lambda order: words(40_000, 0.0002))
    result = measure(server, requests=1)
    assert result.summary["failures"] == {"runaway_reply": 1}
    assert records(result)[0]["chunks"] < 100
    assert "max_completion_tokens" not in server.load[0].body


def test_bug_18_prompt_plus_reply_is_held_against_the_context_before_any_load(serve, tmp_path):
    server = serve(model={"max_model_len": 512})
    with pytest.raises(BadInput, match=r"515 tokens.*context is 512"):
        measure(server, input_tokens=505)
    assert not server.load
    assert not list(tmp_path.iterdir())
    assert measure(server, input_tokens=502).summary["requests"]["ok"] == 4


def test_a_context_that_the_server_does_not_state_is_found_by_trying(serve):
    server = serve(
        lambda order: refusal(400, "limit is 300") if order.prompt_tokens > 300 else healthy(order), everything=True
    )
    with pytest.raises(BadInput, match="limit is 300"):
        measure(server, input_tokens="100-400")


def test_a_server_that_cuts_prompts_silently_is_caught(serve):
    with pytest.raises(BadInput, match=r"silently cut .* 2000 tokens to 1007"):
        measure(serve(count=lambda text: min(1000, len(text.split()))), input_tokens=2000)


def test_a_prompt_cannot_be_shorter_than_its_template(serve):
    with pytest.raises(BadInput, match="8 tokens or more"):
        measure(serve(), input_tokens=4)


def test_an_output_cap_is_advice_for_the_operator_and_no_failure(simulate):
    url = simulate("--step-ms", "1", "--fault", "output-cap:100")
    for asked in (120, 300):  # seen in the run, and in the preflight
        result = measure(url, output_tokens=asked)
        assert result.summary["requests"]["failed"] == 0
        assert codes(result, "advice") == {"output_cap"}
        assert "other_output_length" in codes(result)


def test_a_server_that_counts_only_whole_replies_still_calibrates_the_prompts(serve):
    def counts_only_whole_replies(order):
        if order.body["stream"]:
            return [*words(order.tokens), delta("length")]
        choice = {"message": {"content": "a"}, "finish_reason": "length"}
        return [json.dumps({"choices": [choice], "usage": {"prompt_tokens": order.prompt_tokens}}).encode()]

    server = serve(counts_only_whole_replies, everything=True, count=len)
    assert "unchecked_prompt_length" not in codes(measure(server, input_tokens=1000))
    assert [order.prompt_tokens for order in server.load] == pytest.approx([1000] * 4, rel=0.02)


def test_a_long_prompt_that_nobody_counted_cannot_pass(serve):
    server = serve(lambda order: [*words(order.tokens), delta("length")], everything=True)
    result = certify(
        server, {"concurrency": 1, "requests": 30, "input_tokens": 4000}, {"figure": "load.ttft_ms.p50", "max": 5000}
    )
    assert outcomes(result) == ["INCONCLUSIVE"]


def test_bug_18_uneven_words_need_room_in_the_context(serve):
    with pytest.raises(BadInput, match="context is 2048"):
        measure(serve(model={"max_model_len": 2048}, count=TOKENIZERS["uneven"]), input_tokens=2038)
