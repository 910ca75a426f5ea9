import json
import threading

import pytest

from sits_bench import BadInput, CannotMeasure, Server
from sits_bench.load.address import parse_address
from sits_bench.procedures.preflight import accesses_to
from sits_bench.telemetry.engine import engine_readings
from tests.support.programs import shared_data
from tests.support.running import codes, measure
from tests.support.scripted import Head, healthy, refusal

STANDARD = {"model", "messages", "max_tokens", "stream"}
ALL = {"stream_options", "ignore_eos", "min_tokens"}
PROPS = {"default_generation_settings": {"n_ctx": 900}, "build_info": "b9222"}
LOADED = {"models": [{"name": "scripted", "context_length": 900}]}
# By engine: its `owned_by`, its own pages, its version and context, and the optional fields that it should get.
ENGINES = {
    "vllm": ("vllm", {"/version": {"version": "0.35.0"}}, "0.35.0", None, ALL),
    "sglang": (
        "sglang",
        {"/server_info": {"version": "1.0.1", "context_length": 900, "api_key": "hush"}},
        "1.0.1",
        900,
        ALL,
    ),
    "llamacpp": ("llamacpp", {"/props": PROPS}, "b9222", 900, {"stream_options", "ignore_eos"}),
    "ollama": (
        "library",
        {"/api/version": {"version": "0.24.0"}, "/api/ps": LOADED},
        "0.24.0",
        900,
        {"stream_options"},
    ),
    "tgi": (
        "org/model",
        {"/info": {"model_id": "m", "version": "3.3", "max_total_tokens": 900}},
        "3.3",
        900,
        {"stream_options"},
    ),
    "tensorrt-llm": ("tensorrt_llm", {"/version": {"version": "1.2"}}, "1.2", None, ALL),
    "lmdeploy": ("lmdeploy", {}, None, None, {"stream_options", "ignore_eos"}),
    "mindie": (
        "MindIE Server",
        {"/info": {"models": [{"max_total_tokens": 900}], "version": "2.1"}},
        "2.1",
        900,
        {"ignore_eos"},
    ),
    "openai": ("someone", {}, None, None, ALL),
}


def target(result):
    return json.loads((result.folder / "manifest.json").read_text())["targets"][0]


@pytest.mark.parametrize("name", ENGINES)
def test_each_engine_is_recognised_and_gets_its_own_fields(serve, name):
    owner, pages, version, context, fields = ENGINES[name]
    server = serve(model={"owned_by": owner}, pages=pages)
    found = target(measure(server))
    assert (found["dialect"], found["version"], found["context_tokens"]) == (name, version, context)
    assert server.load[0].body.keys() == STANDARD | fields
    assert "hush" not in json.dumps(found)
    assert "/terminate" not in server.visited


@pytest.mark.parametrize("name", ["sglang", "llamacpp", "ollama", "mindie", "vllm"])
def test_an_engine_behind_a_gateway_is_recognised_by_its_routes(serve, name):
    assert target(measure(serve(model={"owned_by": "gateway"}, pages=ENGINES[name][1])))["dialect"] == name


@pytest.mark.parametrize(
    ("name", "routes", "version"),
    [
        ("vllm", {"/version": "version"}, "0.11.0"),
        ("llamacpp", {"/props": "props"}, "b1-3c585b3"),
        ("ollama", {"/api/version": "api_version", "/api/ps": "api_ps"}, "0.24.0"),
    ],
)
def test_the_real_pages_of_three_engines(serve, name, routes, version):
    files = {
        route: shared_data(f"captures/{name}/{file}.txt")
        for route, file in (routes | {"/v1/models": "v1_models"}).items()
    }
    server = serve(pages={route: path.read_text().partition("\n\n")[2] for route, path in files.items()})
    found = target(measure(Server(server.url, model="smollm2")))
    assert (found["dialect"], found["version"], found["context_tokens"]) == (name, version, 4096)


@pytest.mark.parametrize(
    "sample", ["captures/vllm/metrics.txt", "captures/llamacpp/metrics.txt", "samples/sglang-metrics/docs-example.prom"]
)
def test_real_metrics_give_the_queue(sample):
    assert {"requests_running", "requests_waiting"} <= engine_readings(shared_data(sample).read_bytes()).keys()


def test_metrics_are_summed_over_engines_and_not_over_spellings():
    page = b'vllm:prefix_cache_hits_total{engine="0"} 5\nvllm:prefix_cache_hits_total{engine="1"} 6\n'
    assert engine_readings(page + b"vllm:gpu_prefix_cache_hits_total 11\n") == {"prefix_hit_tokens_total": 11}


@pytest.mark.parametrize("refused", [{"min_tokens"}, {"stream_options"}, ALL])
def test_a_refused_field_is_dropped_and_named(serve, refused):
    server = serve(
        lambda order: refusal(400, "extra inputs") if order.body.keys() & refused else healthy(order), everything=True
    )
    result = measure(server)
    assert server.load[0].body.keys() == STANDARD | ALL - refused
    assert result.summary["requests"]["ok"] == 4
    notes = " ".join(finding["message"] for finding in result.summary["findings"] if finding["code"] == "field_refused")
    assert {name for name in ALL if name in notes} == refused


def test_a_server_that_wants_the_newer_cap_gets_it(serve):
    server = serve(
        lambda order: refusal(400, "use max_completion_tokens") if "max_tokens" in order.body else healthy(order),
        everything=True,
    )
    assert measure(server).summary["requests"]["ok"] == 4


def test_a_passing_failure_costs_no_field(serve):
    server = serve(lambda order: refusal(500, "hiccup") if len(server.orders) <= 3 else healthy(order), everything=True)
    assert "field_refused" not in codes(measure(server))


def test_the_operators_changes_come_as_one_list(serve):
    result = measure(serve(model={"owned_by": "sglang"}))
    advice = [finding["remedy"] for finding in result.summary["findings"] if finding["severity"] == "advice"]
    assert advice == ["Start the server with --enable-metrics.", "Start the server with --enable-cache-report."]


def test_backend_picks_the_port_and_flags_another_version(serve):
    assert accesses_to(Server(backend="vllm:0.6.3"))[0].address.url == "http://127.0.0.1:8000/v1"
    assert accesses_to(Server(backend="MindIE"))[0].address.url == "https://127.0.0.1:1025/v1"
    server = serve(pages={"/version": {"version": "0.6.30"}})
    assert "other_version" in codes(measure(Server(server.url, backend="vllm:0.6.3")))
    assert "other_version" not in codes(measure(Server(server.url, backend="vllm:0.6")))


@pytest.mark.parametrize(
    ("typed", "url", "endpoint"),
    [
        ("host:8000", "http://host:8000/v1", None),
        ("https://host/v1/", "https://host/v1", None),
        ("http://host/v1/completions", "http://host/v1", "completions"),
        ("http://[::1]:9/team/v1/chat/completions?key=k", "http://[::1]:9/team/v1", "chat"),
        ("http://me:secret@host/api/v3", "http://host/api/v3", None),
        ("http://host/team", "http://host/team/v1", None),
    ],
)
def test_urls_with_and_without_their_parts(typed, url, endpoint):
    assert (parse_address(typed).url, parse_address(typed).endpoint) == (url, endpoint)


def test_a_wrong_model_is_refused_even_by_a_server_that_would_answer(serve):
    with pytest.raises(BadInput, match="does not serve 'nope'; give --model one of: scripted"):
        measure(Server(serve().url, model="nope"))


def test_several_models_need_a_choice_and_none_needs_a_name(serve):
    with pytest.raises(BadInput, match="choose one with --model: a, b"):
        measure(serve(pages={"/v1/models": {"data": [{"id": "a"}, {"id": "b"}]}}))
    unlisted = serve(pages={"/v1/models": None})
    with pytest.raises(CannotMeasure, match="lists no model"):
        measure(unlisted)
    assert {"name": "model", "value": "mine", "origin": "set"} in measure(Server(unlisted.url, model="mine")).summary[
        "subject"
    ]


@pytest.mark.parametrize(("status", "words"), [(401, "SITS_BENCH_API_KEY"), (503, "not ready"), (307, "redirects")])
def test_a_closed_door_is_explained(serve, status, words):
    with pytest.raises(CannotMeasure, match=words):
        measure(serve(pages={"/v1/models": (status, "no")}))


def test_a_web_page_is_not_a_server(serve):
    with pytest.raises(CannotMeasure, match="failed a trial request"):
        measure(serve(lambda order: [Head(200, "text/html"), b"<html>Sign in</html>"], everything=True))


def test_several_urls_take_requests_in_turn(serve):
    servers = [serve(), serve()]
    measure(Server([server.url for server in servers]), requests=6)
    assert [len(server.load) for server in servers] == [3, 3]


def test_a_server_that_never_ends_its_http_reply_does_not_hang_the_preflight(serve):
    assert (
        measure(serve(lambda order: [*healthy(order), 600], everything=True), requests=2).summary["requests"]["ok"] == 2
    )


def test_a_server_that_admits_one_request_at_a_time_passes_the_preflight(serve):
    seat = threading.Lock()

    def one_at_a_time(order):
        if not seat.acquire(blocking=False):
            yield from refusal(429, "busy")
            return
        *reply, ending = healthy(order, ttft=0.1)
        yield from reply
        seat.release()
        yield ending

    result = measure(serve(one_at_a_time, everything=True))
    assert (result.summary["requests"]["ok"], "field_refused" in codes(result)) == (4, False)


def test_a_key_that_opens_only_the_chat_route_will_do(serve):
    server = serve(pages={"/v1/models": (403, "no")})
    assert measure(Server(server.url, model="mine")).summary["requests"]["ok"] == 4
