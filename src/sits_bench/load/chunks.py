"""The parts of an OpenAI-style reply that we read, in every spelling that servers use."""

import json
from typing import Any

import msgspec


class Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[Any] | None = None


class Choice(msgspec.Struct, gc=False):
    delta: Delta | None = None
    message: Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class TokenDetails(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None


class Chunk(msgspec.Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    message: Any = None  # the flat errors of older vLLM
    timings: Any = None  # llama.cpp
    metrics: Any = None  # vLLM


decode_chunk = msgspec.json.Decoder(Chunk).decode
DECODE_ERRORS = (ValueError, msgspec.DecodeError, RecursionError)


def salvage_chunk(data: bytes) -> Chunk | None:
    """The slow way, for a chunk that holds half a character, a NaN, or a count written as 16.0."""
    try:
        whole = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False).encode(errors="replace")
        return msgspec.convert(json.loads(whole), Chunk, strict=False)
    except DECODE_ERRORS:
        return None


def error_words(body: bytes | bytearray) -> str:
    """The message in an error body, however the server nests it."""
    words = body[:65536].decode(errors="replace").strip()
    try:
        error = json.loads(words)
    except DECODE_ERRORS:
        return words
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message") or error.get("detail")):
        error = inner
    return str(error)


def tool_call_text(calls: list[Any]) -> str:
    functions = [call.get("function") for call in calls if isinstance(call, dict)]
    parts = [function.get(key) for function in functions if isinstance(function, dict) for key in ("name", "arguments")]
    return "".join(str(part) for part in parts if part)
