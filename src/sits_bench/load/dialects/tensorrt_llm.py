from sits_bench.load.dialects.base import Description, Dialect
from sits_bench.text import _

DIALECT = Dialect(
    name="tensorrt-llm",
    port=8000,
    owners=("tensorrt_llm",),
    describe=lambda get, model: Description(get("/version").get("version")),
    metrics_route="/prometheus/metrics",
    enable_metrics=_("Set return_perf_metrics and enable_iter_perf_stats in the server's options."),
)
