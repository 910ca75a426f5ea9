from sits_bench.load.dialects.base import Description, Dialect, Get, Json, pick


def describe(get: Get, model: Json) -> Description | None:
    if not (version := get("/api/version").get("version")):
        return None
    # A model is listed here only once a request has loaded it.
    loaded = get("/api/ps").get("models")
    entries = [entry for entry in loaded if isinstance(entry, dict)] if isinstance(loaded, list) else []
    entry = next((entry for entry in entries if entry.get("name") == model.get("id")), {})
    reported = pick(entry, "digest") | pick(entry.get("details"), "parameter_size", "quantization_level")
    return Description(version, entry.get("context_length"), reported)


DIALECT = Dialect(
    name="ollama",
    port=11434,
    owners=("library", "ollama"),
    describe=describe,
    optional_fields=("stream_options",),
    metrics_route=None,
)
