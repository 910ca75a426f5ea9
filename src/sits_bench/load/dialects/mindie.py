from sits_bench.load.dialects.base import Description, Dialect, Get, Json, pick
from sits_bench.text import _


def describe(get: Get, model: Json) -> Description | None:
    """Its /info resembles TGI's, with the models in a list. It is often on the management port alone."""
    info = get("/info")
    if not isinstance(models := info.get("models"), list) or not models:
        return None
    limits = pick(models[0], "max_total_tokens", "model_dtype", "model_device_type")
    return Description(info.get("version"), limits.pop("max_total_tokens", None), limits)


DIALECT = Dialect(
    name="mindie",
    port=1025,
    scheme="https",
    owners=("mindie server", "mindie"),
    describe=describe,
    optional_fields=("ignore_eos",),  # it always sends usage
    enable_metrics=_("Set MIES_SERVICE_MONITOR_MODE=1; the metrics have their own port, 1027 by default."),
    raise_output_cap=_("Raise maxIterTimes in the server's config.json."),
)
