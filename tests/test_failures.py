"""No failure is counted as a success. The numbers are those of docs/pitfalls.md."""

import pytest

from tests.support.running import certify, codes, measure, outcomes, records
from tests.support.scripted import DONE, HANG_UP, Head, delta, event, healthy, refusal, words


def every_other(fault):
    return lambda order: fault(order) if order.index % 2 else healthy(order)


def failures(server, **load):
    summary = measure(server, **load).summary
    assert (summary["requests"]["ok"], summary["output_tokens"]["total"]) == (2, 20)
    assert summary["output_tokens_per_s"] * summary["window_s"] == pytest.approx(20)
    return summary["failures"]


def test_bug_27_done_after_an_error_proves_nothing(serve):
    dies = every_other(lambda order: [*words(3), event({"error": {"message": "engine died"}}), DONE])
    assert failures(serve(dies)) == {"error_event": 2}


def test_bug_28_an_early_error_is_credited_with_no_tokens(serve):
    result = measure(serve(every_other(lambda order: [event({"error": "no memory"})])))
    assert [row["output_tokens"] for row in records(result)] == [10, 0, 10, 0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda order: [Head(200, "application/json"), b'{"error": "quota"}'], "error_event"),
        (lambda order: [*words(10), delta("error") + order.usage() + DONE], "aborted"),
        (lambda order: [delta("stop") + order.usage() + DONE], "empty_reply"),
        (lambda order: refusal(429, "slow down"), "http_429"),
        (lambda order: [*words(3), HANG_UP], "disconnected"),
    ],
)
def test_bug_29_http_200_is_no_success(serve, fault, cause):
    assert failures(serve(every_other(fault))) == {cause: 2}


def test_bug_30_a_stream_that_just_ends_fails(serve):
    assert failures(serve(every_other(lambda order: [*words(3), DONE]))) == {"no_finish_reason": 2}


def test_bug_30_a_short_reply_fails_where_length_can_be_forced(serve):
    assert failures(serve(every_other(lambda order: healthy(order, tokens=4)))) == {"short_reply": 2}


def test_bug_31_failures_stay_out_of_the_table_and_count_in_the_verdict(serve):
    server = serve(lambda order: refusal(500, "broken") if order.index % 3 == 0 else healthy(order, gap=0.0005))
    run = {"concurrency": 4, "requests": 120, "objectives": {"ttft_ms": 5000}}
    result = certify(
        server, run, {"figure": "load.ttft_ms.p95", "max": 5000}, {"figure": "load.attainment", "min": "95%"}
    )
    stage = result.summary["stages"]["load"]
    assert (stage["ttft_ms"]["count"], stage["attainment"]) == (80, pytest.approx(2 / 3))
    assert outcomes(result) == ["FAIL", "FAIL"]
    assert result.verdict["criteria"][0]["value"] is None


@pytest.mark.parametrize(
    ("limit", "fault", "cause"),
    [
        ("first_token_timeout", lambda order: [b": keep-alive\n\n", 0.05] * 200, "first_token_timeout"),
        ("stall_timeout", lambda order: [*words(2), *[b":\n\n", 0.05] * 200], "stall_timeout"),
        ("timeout", lambda order: words(10, 0.3), "timeout"),
    ],
)
def test_bug_43_each_time_limit_stands_alone_and_pings_are_no_progress(serve, limit, fault, cause):
    assert failures(serve(every_other(fault)), **{limit: "0.6s"}) == {cause: 2}


def test_bug_43_the_limits_are_recorded(serve):
    manifest = (measure(serve(), stall_timeout="45s").folder / "manifest.json").read_text()
    for recorded in (
        '"connect_timeout": 10',
        '"first_token_timeout": 600',
        '"stall_timeout": "45s"',
        '"timeout": 3600',
    ):
        assert recorded in manifest


def test_a_server_that_says_done_and_keeps_the_line_open_has_answered(serve):
    assert measure(serve(lambda order: [*healthy(order), 60]), requests=2).summary["requests"]["ok"] == 2


def test_a_server_that_drops_requests_cannot_hide_behind_retries(serve):
    server = serve(lambda order: [HANG_UP] if order.index % 4 == 3 else healthy(order))
    result = certify(server, {"concurrency": 1, "requests": 30}, {"figure": "load.requests.failed", "max": 0})
    assert result.summary["stages"]["load"]["requests"]["retried"] == 3
    assert outcomes(result) == ["FAIL"]


def test_a_few_retries_do_not_pass_as_no_failures(serve):
    server = serve(lambda order: [HANG_UP] if order.index == 2 else healthy(order))
    result = certify(server, {"concurrency": 1, "requests": 6}, {"figure": "load.requests.failed", "max": 0})
    assert "retried" in codes(result)
    assert outcomes(result) == ["INCONCLUSIVE"]


@pytest.mark.parametrize("warmup", [0, 4])
def test_streams_that_are_never_served_do_not_pass_on_the_one_that_is(serve, warmup):
    server = serve(lambda order: [60] if order.index < 3 else healthy(order, ttft=0.001, gap=0.0005))
    run = {"concurrency": 4, "duration": 2, "grace": 0.1, "warmup": warmup}
    result = certify(
        server, run, {"figure": "load.ttft_ms.p50", "max": 5000}, {"figure": "load.requests.failed", "max": 0}
    )
    assert "starved_streams" in codes(result)
    assert outcomes(result) == ["INCONCLUSIVE", "INCONCLUSIVE"]
