from sits_bench.load.dialects.base import Description, Dialect, Get, Json, pick


def describe(get: Get, model: Json) -> Description | None:
    info = get("/info")
    if "model_id" not in info:
        return None
    reported = pick(info, "model_id", "model_sha", "max_concurrent_requests", "max_input_tokens")
    return Description(info.get("version"), info.get("max_total_tokens"), reported)


DIALECT = Dialect(name="tgi", port=8080, describe=describe, optional_fields=("stream_options",))
