import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sits_bench.load import events
from sits_bench.load.events import EventStream
from sits_bench.load.reply import Reply
from tests.support.programs import shared_data
from tests.support.scripted import DONE, delta, event

FINISH = delta("length") + event({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}) + DONE


def parse(*pieces, status=200, budget=1000):
    reply = Reply(budget)
    reply.status = status
    for piece in pieces:
        reply.feed(piece, 1)
    reply.end(1)
    return reply


def result(*pieces):
    reply = parse(*pieces)
    return reply.outcome, reply.text, reply.answer, reply.chunks, reply.finish_reason, reply.output_tokens, reply.detail


def framed(*pieces):
    stream = EventStream()
    return [data for piece in pieces for data in stream.feed(piece)] + stream.close(), bytes(stream.stray)


@st.composite
def streams(draw):
    texts = draw(st.lists(st.text(min_size=1, max_size=5), min_size=1, max_size=4))
    chunks = [{"choices": [{"delta": {"content": text}}]} for text in texts] + [
        {"choices": [{"finish_reason": "stop"}]}
    ]
    end, wire = draw(st.sampled_from(["\n", "\r\n", "\r"])), draw(st.sampled_from(["", "\ufeff"]))
    for chunk in chunks:
        wire += draw(st.sampled_from(["", f": ping{end}{end}", f":{end}", f"id: 1{end}", f"event: message{end}"]))
        lines = json.dumps(chunk, ensure_ascii=draw(st.booleans()), indent=draw(st.sampled_from([None, 0]))).split("\n")
        wire += "".join(f"data:{draw(st.sampled_from(['', ' ']))}{line}{end}" for line in lines) + end
    return wire.encode(), texts


@given(streams())
def test_bug_23_every_split_point_gives_the_text_that_was_sent(stream):
    wire, texts = stream
    expected = ("complete", "".join(texts), "".join(texts), len(texts), "stop", None, None)
    assert result(*(wire[at : at + 1] for at in range(len(wire)))) == expected
    for at in range(len(wire) + 1):
        assert result(wire[:at], wire[at:]) == expected


FRAGMENTS = [
    b"data: ",
    b"data:",
    b"\n",
    b"\n\n",
    b"\r",
    b"\r\n",
    b":",
    b"event: error",
    b"event: x",
    b"{",
    b" ",
    b"\xe4",
]
FRAGMENTS += [b"\xef\xbb\xbf", delta(content="a"), delta("stop"), DONE, b'{"error": "x"}', event({"error": "y"})]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12))
def test_bug_23_splits_do_not_matter_in_a_broken_stream_either(fragments):
    wire = b"".join(fragments)
    assert (framed(*fragments), result(*fragments)) == (framed(wire), result(wire))
    for at in range(len(wire)):
        assert (framed(wire[:at], wire[at:]), result(wire[:at], wire[at:])) == (framed(wire), result(wire))


def test_bug_19_a_character_split_across_reads_stays_whole():
    wire = delta(content="高血糖") + FINISH
    at = wire.index("血".encode()) + 1
    assert result(wire[:at], wire[at:])[:2] == ("complete", "高血糖")


@pytest.mark.parametrize("half", [b"\xe8\xa1", rb"\ud83d"])
def test_bug_19_half_a_character_from_the_server_is_still_a_token(half):
    reply = parse(b'data: {"choices":[{"delta":{"content":"%b"}}]}\n\n' % half, FINISH)
    assert (reply.outcome, reply.chunks) == ("complete", 1)
    assert reply.answer.encode()


def test_bug_20_only_cr_and_lf_end_a_line():
    assert result(delta(content="a\u0085b\u2028c\u2029d") + FINISH)[:2] == ("complete", "a\u0085b\u2028c\u2029d")


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_bug_21_other_line_ends_lose_no_event(end):
    wire = (delta(content="a") + delta(content="b") + FINISH).replace(b"\n", end)
    at = wire.index(b"\r") + 1
    assert result(wire[:at], wire[at:])[:4] == ("complete", "ab", "ab", 2)


def test_bug_22_the_space_is_optional_and_data_may_span_lines():
    assert result(b'data:{"choices":\ndata:[{"text":"a"}]}\n\n', FINISH)[:2] == ("complete", "a")


def test_bug_24_comments_and_pings_are_not_tokens():
    reply = Reply(10)
    reply.status = 200
    reply.feed(b": keep-alive\n\n:\n\nevent: ping\ndata: ping\n\n", 1)
    reply.feed(delta(content="a") + FINISH, 2)
    reply.end(3)
    assert (reply.outcome, reply.first_frame_ns, reply.first_token_ns, reply.chunks) == ("complete", 2, 2, 1)


def test_bug_25_a_large_event_is_read_and_an_endless_one_is_refused(monkeypatch):
    wire = delta(content="x" * 2_000_000) + FINISH
    pieces = [wire[at : at + 4096] for at in range(0, len(wire), 4096)]
    assert len(parse(*pieces).text) == 2_000_000
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 1_000_000)
    assert parse(*pieces).outcome == "oversized_event"


@pytest.mark.parametrize(
    ("ending", "outcome", "detail"),
    [
        (event({"error": {"message": "engine died", "code": 500}}) + DONE, "error_event", "engine died"),
        (event({"object": "error", "message": "flat"}) + DONE, "error_event", "flat"),
        (event({"error": "a string", "error_type": "generation"}), "error_event", "a string"),
        (b'{"error": "unframed", "error_type": "x"}', "error_event", "unframed"),
        (b"Engine callback timeout: x", "error_event", "Engine callback timeout: x"),
        (b'event: error\ndata: {"detail": "named"}\n\n' + FINISH, "error_event", "named"),
        (FINISH + event({"error": "late"}), "error_event", "late"),
        (delta("abort") + DONE, "aborted", "abort"),
        (delta("parse_error") + DONE, "aborted", "parse_error"),
        (delta(content="") + DONE, "no_finish_reason", None),
        (b'data: {"choices": [{"del', "no_finish_reason", None),
        (b"data: not json\n\n" + FINISH, "malformed_event", "8 B"),
        (delta(content=[{"text": "private"}]) + FINISH, "malformed_event", "95 B"),
    ],
)
def test_each_engines_way_of_failing_after_http_200(ending, outcome, detail):
    reply = parse(delta(content="a"), ending)
    assert (reply.outcome, reply.detail) == (outcome, detail)


def test_usage_is_the_latest_and_never_a_sum():
    chunks = [
        event({"choices": [{"delta": {"content": "a"}, "finish_reason": end}], "usage": {"completion_tokens": count}})
        for count, end in ((1, None), (2, None), (3, "length"))
    ]
    assert parse(*chunks).output_tokens == 3


def test_a_reply_that_is_not_streamed_may_be_indented():
    whole = {"choices": [{"message": {"content": "a\nb"}, "finish_reason": "stop"}], "usage": {"completion_tokens": 3}}
    assert result(json.dumps(whole, indent=2).encode()) == ("complete", "a\nb", "a\nb", 1, "stop", 3, None)


@pytest.mark.parametrize(
    ("capture", "chunks", "usage"),
    [
        ("llamacpp/chat", 16, (37, 16)),
        ("llamacpp/completion", 16, (5, 16)),
        ("ollama/chat", 16, (16, 16)),
        ("ollama/completion", 8, (14, 9)),
        ("vllm/chat", 7, (37, 8)),
        ("vllm/completion", 16, (5, 16)),
    ],
)
def test_real_streams_at_every_split_point(capture, chunks, usage):
    wire = shared_data(f"captures/{capture}_stream.txt").read_bytes().partition(b"\r\n\r\n")[2]
    reply = parse(wire)
    assert (reply.outcome, reply.chunks, (reply.input_tokens, reply.output_tokens)) == ("complete", chunks, usage)
    assert {result(wire[:at], wire[at:]) for at in range(len(wire))} == {result(wire)}
