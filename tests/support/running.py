"""Running the product as users do, and reading what it wrote."""

import json
import subprocess
import sys
import time
from pathlib import Path

import duckdb

import sits_bench
from sits_bench import Load, Server
from sits_bench.cli.main import execute
from tests.support.scripted import LOAD_TOKENS

COMMAND = [sys.executable, "-m", "sits_bench"]
SMALL = ["--requests", "4", "--warmup", "0", "--input-tokens", "32", "--output-tokens", str(LOAD_TOKENS)]


def measure(server, **load):
    """A short run, by default of four requests one after another."""
    small = {"warmup": 0, "output_tokens": LOAD_TOKENS}
    small |= {} if "dataset" in load else {"input_tokens": 32}
    small |= {} if load.keys() & {"duration", "dataset"} else {"requests": 4}
    small |= {} if load.keys() & {"rate", "dataset"} else {"concurrency": 1}
    return sits_bench.run(server if isinstance(server, Server | str) else server.url, Load(**small | load))


def certify(server, run, *criteria, **settings):
    """A profile of one stage, named `load`."""
    stage = {"warmup": 0, "input_tokens": 32, "output_tokens": LOAD_TOKENS} | run
    profile = {"name": "trial", "stages": [{"name": "load", "run": stage}], "criteria": list(criteria)}
    Path("trial.json").write_text(json.dumps(profile))
    return sits_bench.certify(server if isinstance(server, Server | str) else server.url, "trial.json", **settings)


def outcomes(result):
    return [criterion["verdict"] for criterion in result.verdict["criteria"]]


def codes(result, severity=None):
    return {f["code"] for f in result.summary["findings"] if severity in (None, f["severity"])}


def records(result, table="requests"):
    with duckdb.connect() as database:
        rows = database.execute("FROM read_parquet(?)", [f"{getattr(result, 'folder', result)}/{table}/*.parquet"])
        return [dict(zip((column[0] for column in rows.description), row, strict=True)) for row in rows.fetchall()]


def command(capsys, *arguments):
    code = execute([str(argument) for argument in arguments])
    return code, *capsys.readouterr()


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.01)
