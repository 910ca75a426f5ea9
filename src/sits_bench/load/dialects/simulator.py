from sits_bench.load.dialects.base import Description, Dialect, Get, Json, pick

MARK = "sits-bench-simulator"  # in its Server header, its list of models and every reply


def describe(get: Get, model: Json) -> Description:
    info = get("/version")
    return Description(info.get("version"), model.get("max_model_len"), pick(info, "engine", "faults"))


DIALECT = Dialect(name="simulator", port=8000, owners=(MARK,), describe=describe)
