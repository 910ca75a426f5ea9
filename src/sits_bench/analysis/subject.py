"""What a result is about, and on whose word."""

from dataclasses import dataclass
from typing import Literal

from sits_bench.evidence.manifest import Manifest, Stage
from sits_bench.text import Text, _, number

Origin = Literal["reported", "read", "attested", "set", "unknown"]
ORIGINS: dict[Origin, Text] = {
    "reported": _("reported by the server"),
    "read": _("read from the machine"),
    "attested": _("attested"),
    "set": _("set for this test"),
    "unknown": _("not known"),
}
_PRECISION_KEYS = ("quantization", "quantization_level", "dtype", "model_dtype")
_ARRIVALS = {"poisson": _("Poisson"), "constant": _("evenly spaced"), "bursty": _("bursty")}


@dataclass(frozen=True)
class Fact:
    name: str
    label: Text
    value: Text | str | None
    origin: Origin

    def to_json(self) -> dict[str, str | None]:
        return {"name": self.name, "value": None if self.value is None else str(self.value), "origin": self.origin}


def subject(manifest: Manifest) -> list[Fact]:
    facts = []
    for target in manifest.targets:
        precision = next(filter(None, map(target.reported.get, _PRECISION_KEYS)), None)
        settings = ", ".join(f"{name}={value}" for name, value in target.reported.items())
        facts += [
            Fact("url", _("Address"), f"{target.url} ({target.endpoint})", "set"),
            Fact("model", _("Model"), target.model, "reported" if target.model_listed else "set"),
            _reported("precision", _("Precision"), precision),
            Fact("engine", _("Engine"), target.dialect, "set" if target.dialect_named else "reported"),
            _reported("version", _("Engine version"), target.version),
            _reported("context_tokens", _("Context limit"), target.context_tokens and str(target.context_tokens)),
            _reported("settings", _("Server settings"), settings),
        ]
    hardware = manifest.hardware
    named = f"{hardware.devices} x {hardware.name}" if hardware else None
    facts.append(Fact("devices", _("Devices"), named, "attested" if hardware else "unknown"))
    machine = manifest.segments[0].environment
    client = ", ".join(str(machine[key]) for key in ("host", "cpu", "system") if machine.get(key))
    facts.append(Fact("client", _("Client machine"), client, "read"))
    for stage in manifest.stages:
        facts.append(Fact(f"load.{stage.name}", _("Load of stage {name}", name=stage.name), load_words(stage), "set"))
    return facts


def load_words(stage: Stage) -> Text:
    load = stage.load
    converses = load.turns > 1 if load.turns else stage.dataset and stage.dataset.layout in ("sharegpt", "turns")
    if load.rate and converses:
        pace = _(
            "{rate} conversations/s, {arrival}", rate=number(load.rate), arrival=_ARRIVALS[load.arrival or "poisson"]
        )
    elif load.rate:
        pace = _("{rate} requests/s, {arrival}", rate=number(load.rate), arrival=_ARRIVALS[load.arrival or "poisson"])
    elif stage.open_loop:
        pace = _("the trace's times at {speed} x speed", speed=number(load.speed))
    else:
        pace = _("1 stream") if load.concurrency == 1 else _("{count} streams", count=load.concurrency)
    if stage.open_loop and load.concurrency:
        pace = _("{pace}, at most {count} at once", pace=pace, count=load.concurrency)
    if stage.dataset:
        prompts = _("prompts from {name}", name=stage.dataset.name)
    else:
        prompts = _("{tokens} tokens in", tokens=load.input_tokens)
    if load.shared_prefix_tokens:
        prompts = _("{prompts} ({tokens} shared)", prompts=prompts, tokens=load.shared_prefix_tokens)
    if load.output_tokens and not load.force_length:
        prompts = _("{prompts}, at most {tokens} out", prompts=prompts, tokens=load.output_tokens)
    elif load.output_tokens:
        prompts = _("{prompts}, {tokens} out", prompts=prompts, tokens=load.output_tokens)
    if (load.turns or 1) > 1:
        prompts = _("{prompts}, {count} turns", prompts=prompts, count=load.turns)
    if load.duration_s:
        extent = _("{seconds} s", seconds=number(load.duration_s))
    else:
        extent = _("{count} requests", count=load.requests) if load.requests else _("to the end of the trace")
    return _("{pace}; {prompts}; {extent}", pace=pace, prompts=prompts, extent=extent)


def _reported(name: str, label: Text, value: str | int | None) -> Fact:
    return Fact(name, label, str(value) if value else None, "reported" if value else "unknown")
