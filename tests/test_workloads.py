import gzip
import json
import math
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from sits_bench import BadInput, Load
from sits_bench.evidence.manifest import Calibration
from sits_bench.inputs.lengths import parse_length
from sits_bench.workload import draws, words
from sits_bench.workload.loading import load_file
from sits_bench.workload.stream import Workload, conversations
from tests.support.programs import shared_data
from tests.support.running import codes, measure, records


def loaded(name, content, **load):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_file(Load(dataset=name, **load))


def prompts(file):
    return [[message["content"] for turn in c.turns for message in turn.messages] for c in file.conversations]


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("settings", "spread"),
    [({"arrival": "constant"}, 0), ({}, 1), ({"arrival": "bursty"}, 2), ({"burstiness": 4}, 0.5)],
)
def test_arrivals_have_the_rate_and_the_spread(settings, spread):
    gaps = np.diff(list(islice(draws.arrivals_s(Load(rate=50, seed=1, **settings)), 50_000)))
    assert gaps.mean() == pytest.approx(1 / 50, rel=0.03)
    assert gaps.std() / gaps.mean() == pytest.approx(spread, abs=0.06)


@pytest.mark.parametrize("typed", ["128", "64-256", "normal:512,64", "lognormal:512,300"])
def test_lengths_follow_their_distribution_inside_known_limits(typed):
    length = parse_length(typed)
    drawn = np.array(list(islice(draws.lengths(length, 1, 1), 20_000)))
    assert drawn.mean() == pytest.approx(length.mean, rel=0.015)
    assert drawn.std() == pytest.approx(length.deviation, rel=0.05)
    assert length.low <= drawn.min() <= drawn.max() <= length.high


def test_filler_is_of_even_words_and_no_two_keys_share_a_tag():
    assert {len(word) for word in words.WORDS} == {4}
    assert len(set(words.WORDS)) == len(words.WORDS)
    assert math.gcd(words._STRIDE, len(words.WORDS)) == 1
    assert len({words.tag(99, key) for key in range(50_000)}) == 50_000
    assert [len(words.filler(1, 2, count).split()) for count in (1, 5, 6, 200_000)] == [1, 5, 6, 200_000]


def test_a_conversation_carries_the_servers_own_replies(serve):
    server = serve()
    rows = records(measure(server, turns=3, requests=6))
    assert [len(order.body["messages"]) for order in server.load] == [1, 3, 5] * 2
    assert server.load[2].body["messages"][:3] == server.load[1].body["messages"]
    assert server.load[1].body["messages"][1] == {"role": "assistant", "content": " word" * 10}
    assert [row["parent"] for row in rows] == [None, 0, 1, None, 3, 4]
    assert all(later["sent_ns"] > earlier["last_token_ns"] for earlier, later in pairwise(rows))


def test_conversations_in_open_loop(serve):
    rows = records(measure(serve(), turns=2, rate=10, arrival="constant", requests=6, think_time="20ms"))
    by_id = {row["id"]: row for row in rows}
    assert [row["due_ns"] - by_id[row["parent"]]["ended_ns"] for row in rows if row["parent"] is not None] == [20e6] * 3


def test_sharegpt_is_replayed_turn_by_turn(serve):
    talk = [("system", "Be brief."), ("human", "头痛"), ("gpt", "recorded"), ("human", "And now?"), ("gpt", "recorded")]
    entries = [{"conversations": [{"from": who, "value": text} for who, text in talk]}, {"conversations": []}]
    Path("talks.json").write_text(json.dumps(entries, indent=2))
    server = serve()
    result = measure(server, dataset="talks.json", concurrency=1)
    assert [m["content"] for m in server.load[1].body["messages"]][1:] == ["头痛", " word" * 10, "And now?"]
    assert server.load[0].body["messages"][0]["content"].endswith("\nBe brief.")
    assert (len(server.load), "rows_left_out" in codes(result)) == (2, True)


TABLE = '提示词,Output Tokens\n"头痛, 三天",16\n"发热\n咳嗽",1024\n'


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.encode("gbk"),
        gzip.compress(TABLE.encode(), mtime=0),
        TABLE.replace("\n", "\r\n"),
        f"```csv\n{TABLE.replace('1024', '1.024E+03')}```\n",
        "门诊问题\n\n" + TABLE.replace('",', '";').replace("词,", "词;").replace("1024", "1.024") + ";\n",
        lines({"prompt": "头痛, 三天", "max_tokens": 16}, {"question": "发热\n咳嗽", "output_tokens": "1024"}),
    ],
    ids=["plain", "bom", "utf-16", "gbk", "gzip", "crlf", "fenced", "title-and-semicolons", "jsonl"],
)
def test_prompts_as_people_save_them(content):
    file = loaded("prompts", content)
    assert prompts(file) == [["头痛, 三天"], ["发热\n咳嗽"]]
    assert [c.turns[0].output_tokens for c in file.conversations] == [16, 1024]


def test_a_recorded_history_is_one_request_without_its_answer():
    history = [{"role": role, "content": role} for role in ("user", "assistant", "user", "assistant")]
    file = loaded("a.jsonl", lines({"messages": history}, {"turns": ["a", "b"]}))
    assert prompts(file) == [["user", "assistant", "user"], ["a", "b"]]
    assert [len(c.turns) for c in file.conversations] == [1, 2]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("prompt\n", "holds no request"),
        ('{"prompt": "a"}\n\n{"prompt": \n', "line 3: this is not valid JSON"),
        ('{"prompt": "a"}\n{"other": 1}\n', "line 2: there is no prompt"),
        ('{"prompt": [1, 2]}', "line 1: a prompt or message is not text"),
        ('[{"prompt": "a"}, 3]', "entry 2: this is not a JSON object"),
        ('{"conversations": [{"from": "patient", "value": "a"}]}', "line 1: there is no speaker 'patient'"),
        ("name,age\na,1\n", "no header that names a known column"),
        ("prompt\nred, or blue\n", "line 2: there are more cells than columns"),
        ('prompt\nfine\n"never closed\nnext\n', "line 3: this is not valid CSV"),
        ("prompt,max_tokens\na,many\n", "line 2: 'many' is not a whole number"),
        ("TIMESTAMP,ContextTokens,GeneratedTokens\n01/02/2024 10:00,1,1\n", "line 2: .* is not a clear time"),
        ("prompt\ncafé crème\n".encode("cp1252"), "save it as UTF-8"),
        (b"PK\x03\x04\0\0\0\0", "save it as UTF-8"),
        (b"\x1f\x8bbroken", "Cannot read"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(content, complaint):
    with pytest.raises(BadInput, match=complaint):
        loaded("bad", content)


AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + "".join(
    f"2023-11-16 23:59:{at},{tokens},10\n"
    for at, tokens in (("58.0000000", 40), ("59.5000000", 90), ("58.5000000", 60))
)


def test_a_trace_is_replayed_at_its_own_times_and_lengths(serve):
    Path("azure.csv").write_text(AZURE)
    result = measure(serve(), dataset="azure.csv", output_tokens=None, speed=5)
    rows = records(result)
    assert [(row["due_ns"] - rows[0]["due_ns"], row["input_tokens"], row["output_tokens"]) for row in rows] == [
        (0, 40, 10),
        (10**8, 60, 10),
        (3 * 10**8, 90, 10),
    ]
    assert (result.summary["stop_reason"], "shortened" in codes(result)) == ("trace", False)


def test_a_trace_that_is_too_short_for_its_stage_says_so(serve):
    Path("azure.csv").write_text(AZURE)
    assert "shortened" in codes(measure(serve(), dataset="azure.csv", concurrency=2, duration="10m"))


def test_mooncake_blocks_hit_a_real_prefix_cache(simulate):
    blocks = ([1, 2], [1, 3], [1, 2, 4], [5])
    Path("mooncake.jsonl").write_text(
        lines(
            *(
                {"timestamp": 0, "input_length": 512 * len(ids) - 50, "output_length": 2, "hash_ids": ids}
                for ids in blocks
            )
        )
    )
    rows = records(measure(simulate("--step-ms", "1"), dataset="mooncake.jsonl", concurrency=1))
    assert [row["input_tokens"] for row in rows] == [974, 974, 1486, 462]
    assert [row["cached_tokens"] for row in rows] == pytest.approx([0, 512, 974, 0], abs=16)


def test_burstgpt_sessions_share_their_start_and_failures_are_left_out():
    table = "Timestamp,Session ID,Request tokens,Response tokens\n5,a,600,9\n6,b,600,9\n7,a,0,0\n9,a,900,9\n"
    file = loaded("burst.csv", table)
    first, other, second = (
        c.turns[0].messages[0]["content"] for c in conversations(Workload(Load(), 1, Calibration(), trace=file.trace))
    )
    assert second.startswith(first)
    assert other.split()[:5] != first.split()[:5]
    assert [entry.at_s for entry in file.trace] == [0, 1, 4]


@pytest.mark.parametrize(
    "content", [AZURE, lines({"prompt": "short"}, {"prompt": "long " * 200})], ids=["trace", "prompts"]
)
def test_rows_over_the_context_stop_the_run_unless_they_may_be_clipped(serve, content):
    Path("rows").write_text(content)
    server = serve(model={"max_model_len": 80})
    with pytest.raises(BadInput, match=r"1 of the prompts exceed .* add --clip-to-context"):
        measure(server, dataset="rows", concurrency=1)
    assert "clipped" in codes(measure(server, dataset="rows", concurrency=1, clip_to_context=True))
    assert max(order.prompt_tokens for order in server.load) <= 70


@pytest.mark.parametrize(
    ("name", "layout", "rows", "first"),
    [
        ("AzureLLMInferenceTrace_conv.csv", "azure", 2000, (374, 44)),
        ("mooncake_conversation_trace.jsonl", "mooncake", 2000, (6758, 500)),
        ("burstgpt_format_sample.csv", "burstgpt", 3, (472, 18)),
    ],
)
def test_the_public_traces(name, layout, rows, first):
    file = load_file(Load(dataset=str(shared_data(f"traces/{name}"))))
    assert (file.description.layout, len(file.trace)) == (layout, rows)
    assert (file.trace[0].input_tokens, file.trace[0].output_tokens) == first
    for conversation in islice(conversations(Workload(Load(), 1, Calibration(), trace=file.trace)), 200):
        assert len(conversation.turns[0].messages[0]["content"].split()) == conversation.turns[0].input_tokens


def test_a_server_that_silently_cuts_part_of_a_data_sets_prompt_is_caught(serve):
    Path("long.jsonl").write_text(lines({"prompt": "word " * 3300}))
    with pytest.raises(BadInput, match="silently cut"):
        measure(serve(count=lambda text: min(2048, len(text.split()))), dataset="long.jsonl")


def test_a_prompt_that_starts_with_a_table_is_not_taken_for_too_long(serve):
    Path("mixed.jsonl").write_text(lines({"prompt": "1 " * 600 + "examination " * 1200}))
    assert measure(serve(model={"max_model_len": 4096}), dataset="mixed.jsonl").summary["requests"]["ok"] == 1
