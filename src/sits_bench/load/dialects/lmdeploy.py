from sits_bench.load.dialects.base import Dialect
from sits_bench.text import _

# It has no route for its version. Guessing at routes is unsafe here: GET /terminate may stop it.
DIALECT = Dialect(
    name="lmdeploy",
    port=23333,
    owners=("lmdeploy",),
    optional_fields=("stream_options", "ignore_eos"),
    enable_metrics=_("Start the server without --disable-metrics."),
)
