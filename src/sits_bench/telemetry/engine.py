"""An inference engine's own `/metrics`, under one set of names."""

import math
import re

# For each of our names, the engines' names in order of preference. Old and new names can coexist; one is taken.
_NAMES = {
    "requests_running": ("num_requests_running", "num_running_reqs", "requests_processing", "batch_current_size"),
    "requests_waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred", "queue_size"),
    "prefix_hit_tokens_total": (
        "prefix_cache_hits_total",
        "gpu_prefix_cache_hits_total",
        "cached_tokens_total",
        "prompt_cached_tokens_total",
    ),
    "preemptions_total": ("num_preemptions_total", "num_retracted_requests_total"),
}
_PREFIX = r"(?:vllm[:_]|sglang[:_]|llamacpp:|lmdeploy:|trtllm_|tgi_|simulator:)?"
_WANTED = "|".join(name for names in _NAMES.values() for name in names)
# A page has hundreds of histogram lines. Parsing only ours keeps the coordinator off the workers' cores.
_WANTED_LINE = re.compile(rf"^{_PREFIX}((?:{_WANTED})[{{ ].*)$", re.MULTILINE)


def engine_readings(page: bytes) -> dict[str, float]:
    """Summed over the engines behind the page. What the page lacks is absent, not zero."""
    if not (lines := _WANTED_LINE.findall(page.decode(errors="replace"))):
        return {}
    from prometheus_client.parser import text_string_to_metric_families

    totals: dict[str, float] = {}
    try:
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                if math.isfinite(sample.value):
                    totals[sample.name] = totals.get(sample.name, 0) + sample.value
    except (ValueError, IndexError):
        return {}
    chosen = {ours: next((name for name in theirs if name in totals), None) for ours, theirs in _NAMES.items()}
    return {ours: float(totals[name]) for ours, name in chosen.items() if name}
