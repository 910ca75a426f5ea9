"""The second half of the preflight: what does the server do with our requests?"""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from threading import Thread

from msgspec.structs import replace

from sits_bench.errors import CannotMeasure
from sits_bench.evidence.manifest import Abilities, Forcing
from sits_bench.findings import Finding
from sits_bench.load.bodies import FORCING_FIELDS, BodyShape
from sits_bench.load.dialects.simulator import MARK
from sits_bench.load.identity import Identity
from sits_bench.load.probe import Answer, Prober
from sits_bench.text import _, number
from sits_bench.workload.conversation import user_says

_SHORT_QUESTION = user_says("Reply with the single word OK, and nothing else.")
_FORCED_TOKENS = 24
_CAP_PROBED_ABOVE = 256  # shorter caps are rare, and the run itself shows them
_DELAYED_ACK_MS = 40
_LEAST_WAIT_S = 2


@dataclass
class Trial:
    shape: BodyShape
    abilities: Abilities
    gap_ms: float  # between the chunks of one stream on an idle server
    ttft_ms: float
    reports_cache: bool
    counting_shape: BodyShape | None  # of requests whose replies count the prompt
    findings: list[Finding] = field(default_factory=list)


def try_server(prober: Prober, identity: Identity, extra_body: dict[str, object], *, stream: bool) -> Trial:
    target, dialect = identity.target, identity.dialect
    offered = [
        name for name in dialect.optional_fields if name not in extra_body and (stream or name != "stream_options")
    ]
    shape = BodyShape(target.model, target.endpoint, stream, offered, extra_body)
    control = _in_background(prober, replace(shape, optional=[]))
    shape, forced = _negotiate(prober, shape)
    forcing = _forcing(prober, shape, forced, control.result())
    if forcing == "assumed" and forced.reply.reasoned and not dialect.known_to_force:
        forcing = "no"  # thinking outlasts any short trial
    target.simulated = target.simulated or MARK.encode() in forced.opening
    reply = forced.reply
    reuse, findings = _try_reuse(prober, shape, forced) if dialect.reuse_connections else (False, [])
    for name in offered:
        if name not in shape.optional:
            message = _("The server refuses the optional field {name}, so the run goes on without it.", name=name)
            findings.append(Finding("field_refused", "note", message))
    abilities = Abilities(
        usage=bool(reply.output_tokens), forcing=forcing, fields=shape.optional, reuse_connections=reuse
    )
    gap_ms = (reply.last_token_ns - reply.first_token_ns) / 1e6 / max(1, reply.chunks - 1)
    counting = shape if reply.input_tokens else _counting_shape(prober, shape)
    return Trial(shape, abilities, gap_ms, forced.ttft_ms, reply.cached_tokens is not None, counting, findings)


def _counting_shape(prober: Prober, shape: BodyShape) -> BodyShape | None:
    """Many servers that send no usage in a stream do send it with a whole reply."""
    whole = replace(shape, stream=False)
    return whole if shape.stream and prober.ask(whole, _SHORT_QUESTION, 2, force=True).reply.input_tokens else None


def find_output_cap(prober: Prober, trial: Trial, output_tokens: int) -> int | None:
    if output_tokens <= _CAP_PROBED_ABOVE or trial.abilities.forcing == "no" or not trial.abilities.usage:
        return None
    answer = prober.ask(trial.shape, _SHORT_QUESTION, output_tokens, force=True)
    if answer.refused:
        raise CannotMeasure(
            _(
                "The server refuses replies of {tokens} tokens ({words}); lower --output-tokens, or raise its limit.",
                tokens=output_tokens,
                words=prober.access.quotable(answer.reply.detail or ""),
            )
        )
    delivered = answer.reply.output_tokens or output_tokens
    return delivered if answer.ok and answer.reply.finish_reason == "length" and delivered < output_tokens else None


def _negotiate(prober: Prober, shape: BodyShape) -> tuple[BodyShape, Answer]:
    """The most that the server takes: all optional fields, else none and then each in turn."""

    def ask(attempt: BodyShape) -> Answer:
        return prober.ask(attempt, _SHORT_QUESTION, _FORCED_TOKENS, force=True)

    answer = ask(shape)
    if not answer.ok and "max_completion_tokens" in (answer.reply.detail or ""):
        shape = replace(shape, cap_field="max_completion_tokens")
        answer = ask(shape)
    if answer.ok:
        return shape, answer
    taken = replace(shape, optional=[])
    if answer.reply.outcome in ("http_error", "error_event") and answer.reply.status not in (401, 403, 404, 429, 503):
        answer = ask(taken)
    if not answer.ok:
        raise CannotMeasure(prober.explain_answer(answer))
    for name in shape.optional:
        if (attempt := ask(wider := replace(taken, optional=[*taken.optional, name]))).ok:
            taken, answer = wider, attempt
    return taken, answer


def _forcing(prober: Prober, shape: BodyShape, forced: Answer, control: Answer) -> Forcing:
    if not any(name in shape.optional or shape.extra.get(name) for name in FORCING_FIELDS):
        return "no"
    for _retry in range(2):  # one short reply may be a passing fault
        if not _ran_to_cap(forced):
            forced = prober.ask(shape, _SHORT_QUESTION, _FORCED_TOKENS, force=True)
    if not _ran_to_cap(forced):
        return "no"
    return "proved" if control.ok and not _ran_to_cap(control) else "assumed"


def _ran_to_cap(answer: Answer) -> bool:
    counted = answer.reply.output_tokens
    return answer.ok and (counted >= _FORCED_TOKENS if counted else answer.reply.finish_reason == "length")


def _in_background(prober: Prober, shape: BodyShape) -> Future[Answer]:
    """The same question unforced. A daemon thread, so that Ctrl-C need not wait for it."""
    future: Future[Answer] = Future()

    def ask() -> None:
        try:
            future.set_result(prober.ask(shape, _SHORT_QUESTION, _FORCED_TOKENS))
        except Exception as error:
            future.set_exception(error)

    Thread(target=ask, daemon=True).start()
    return future


def _try_reuse(prober: Prober, shape: BodyShape, earlier: Answer) -> tuple[bool, list[Finding]]:
    """A new connection against a reused one. One pair clears a server of delay; it takes three to accuse it."""
    timeout_s = max(_LEAST_WAIT_S, 2 * (earlier.reply.last_token_ns - earlier.sent_ns) / 1e9)
    penalties_ms: list[float] = []
    while len(penalties_ms) < 3:
        with prober.new_client(reuse=True) as client:
            ask = partial(prober.ask_once, shape, _SHORT_QUESTION, 2, force=True, client=client, timeout_s=timeout_s)
            fresh = ask()
            if fresh.ok and not fresh.keeps_alive:
                return False, []
            reused = ask()
            # A server with a thread for each connection, and few threads, would be blocked by our idle ones.
            blocked = not penalties_ms and not prober.page(prober.access.address.api("/models"), _LEAST_WAIT_S).status
        if blocked or (fresh.ok and reused.reply.outcome == "disconnected" and reused.reply.status is None):
            message = _("The server does not cope with kept connections, so each request gets a new one.")
            return False, [Finding("no_connection_reuse", "note", message)]
        # The first token waits for our delayed ACK, so the penalty is what the server's own TTFT leaves of that.
        least_ms = 5 if _DELAYED_ACK_MS - 2 < reused.ttft_ms < _DELAYED_ACK_MS + 10 else _DELAYED_ACK_MS / 2
        if not (fresh.ok and reused.ok) or reused.ttft_ms - fresh.ttft_ms < least_ms:
            return True, []
        penalties_ms.append(reused.ttft_ms - fresh.ttft_ms)
    message = _("The first token comes {delay} ms later on a reused connection.", delay=number(min(penalties_ms)))
    return True, [Finding("nagle_delay", "advice", message, _("Set TCP_NODELAY on the server's or proxy's sockets."))]
