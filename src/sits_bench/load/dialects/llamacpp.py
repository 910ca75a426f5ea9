from sits_bench.load.dialects.base import Description, Dialect, Get, Json, pick, restart_with


def describe(get: Get, model: Json) -> Description | None:
    props = get("/props")
    if "default_generation_settings" not in props:
        return None
    per_slot = pick(props["default_generation_settings"], "n_ctx").get("n_ctx")
    file = {"model_file": str(props["model_path"]).rpartition("/")[2]} if props.get("model_path") else {}
    reported = file | pick(props, "total_slots") | pick(model.get("meta"), "n_params", "size")
    return Description(props.get("build_info"), per_slot, reported)


DIALECT = Dialect(
    name="llamacpp",
    port=8080,
    owners=("llamacpp",),
    describe=describe,
    optional_fields=("stream_options", "ignore_eos"),
    reuse_connections=False,  # it may close a connection after a stream, whatever its header says
    enable_metrics=restart_with("--metrics"),
    raise_output_cap=restart_with("--n-predict -1"),
)
