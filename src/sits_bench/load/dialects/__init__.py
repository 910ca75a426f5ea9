"""A file for each engine."""

import re

from sits_bench.errors import BadInput
from sits_bench.load.dialects import (
    llamacpp,
    lmdeploy,
    mindie,
    ollama,
    plain,
    sglang,
    simulator,
    tensorrt_llm,
    tgi,
    vllm,
)
from sits_bench.load.dialects.base import Dialect, Get, Json
from sits_bench.text import _

_ENGINES = (llamacpp, ollama, sglang, tgi, mindie, vllm, tensorrt_llm, lmdeploy, simulator, plain)
DIALECTS: dict[str, Dialect] = {engine.DIALECT.name: engine.DIALECT for engine in _ENGINES}
# Behind a gateway that rewrites `owned_by`, these can still be told by routes of their own.
_TOLD_BY_ROUTES = ("llamacpp", "ollama", "sglang", "tgi", "mindie", "vllm")
_OTHER_NAMES = {"trtllm": "tensorrt-llm", "openaichat": "openai", "llamaserver": "llamacpp"}


def parse_backend(typed: str) -> tuple[Dialect, str | None]:
    """`NAME` or `NAME:VERSION`."""
    name, _colon, version = typed.partition(":")
    names = {_squashed(known): known for known in DIALECTS} | _OTHER_NAMES
    if _squashed(name) not in names:
        raise BadInput(_("There is no backend '{name}'; use one of: {names}.", name=name, names=", ".join(DIALECTS)))
    return DIALECTS[names[_squashed(name)]], version.strip() or None


def by_owner(model: Json) -> Dialect | None:
    owner = str(model.get("owned_by")).lower()
    return next((dialect for dialect in DIALECTS.values() if owner in dialect.owners), None)


def by_routes(get: Get, model: Json) -> Dialect:
    return next((DIALECTS[name] for name in _TOLD_BY_ROUTES if DIALECTS[name].describe(get, model)), plain.DIALECT)


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
