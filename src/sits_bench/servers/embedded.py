"""llama.cpp's server from the `demo` extra, as a program: MODEL PORT CONTEXT SLOTS THREADS."""

import signal
import sys
from pathlib import Path


def main() -> None:
    import xllamacpp

    model, (port, context, slots, threads) = sys.argv[1], map(int, sys.argv[2:])
    settings = xllamacpp.CommonParams()
    settings.model.path = model
    settings.model_alias = {Path(model).stem}
    settings.hostnames = ["127.0.0.1"]
    settings.port = port
    settings.n_ctx = context
    settings.n_parallel = slots
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = threads
    settings.endpoint_metrics = True
    _serving = xllamacpp.Server(settings)
    signal.pause()


if __name__ == "__main__":
    main()
