"""`hibiki bench`: how fast this machine is, and at what batch size."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from hibiki_cli.errors import UsageError
from hibiki_cli.options import BaseOption, QuantizationOption

if TYPE_CHECKING:
    from hibiki_infer.checkpoint.loader import LoadedModel
    from hibiki_lab.bench.sizing import Measurement

HEADER = (
    " rows   step  model alone   clips   encode generate   decode  peak memory\n"
    "          ms  x real time  x real       ms of each audio second        GB"
)


def bench(
    model: Annotated[
        str | None,
        typer.Option(help="A model to time. By default, Hibiki-Zero 3B with random weights."),
    ] = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    bf16: Annotated[
        bool, typer.Option("--bf16", help="Leave the random weights unquantized, not at 4 bits.")
    ] = False,
    rows: Annotated[
        list[int] | None, typer.Option(min=1, help="A batch size to time; may be repeated.")
    ] = None,
    clip_seconds: Annotated[float, typer.Option(min=1, help="The clips' mean length.")] = 20,
) -> None:
    """Measure this machine at each batch size, and recommend one."""
    from hibiki_infer import backend
    from hibiki_infer.engine.engine import plan_for
    from hibiki_lab.bench import sizing
    from hibiki_lab.bench.measure import operations_per_step

    if bf16 and (model or quantization):
        raise UsageError("--bf16 is for random weights, without --model or --quantization")
    loaded = _load(model, base, quantization or (None if model or bf16 else "4bit"))
    most = 2 * plan_for(loaded, None).max_rows
    sizes = sizing.sizes_that_fit(loaded, rows or [n for n in sizing.CANDIDATE_ROWS if n <= most])
    operations = operations_per_step(loaded, plan_for(loaded, 1))
    print(f"{loaded.name} ({loaded.precision}) on {backend.device_name()}")
    print(f"{operations} operations a step\n\n{HEADER}", flush=True)

    measurements = []
    for measurement in sizing.measure_sizes(loaded, sizes, clip_seconds):
        measurements.append(measurement)
        print(_line(measurement), flush=True)
    best = sizing.recommended(measurements)
    print(f"\nLive sessions: {sizing.live_sessions(loaded, sizes[-1])}, at --max-rows {sizes[-1]}")
    print(f"Recommended: --max-rows {best.rows}, for {best.clips.speed:.1f} audio hours an hour")


def _load(model: str | None, base: str | None, quantization: str | None) -> "LoadedModel":
    from hibiki_infer import backend
    from hibiki_infer.checkpoint.loader import load_model
    from hibiki_lab.bench.random_model import ZERO_3B, random_model

    if model is None:
        if backend.device() == "cpu":
            raise UsageError("The full-size model needs a GPU. On a CPU, try --model digits")
        return random_model(quantization)
    loaded = load_model(model, quantization, base)
    # The clips are noise, after which real weights would stop at no telling point.
    language_model = loaded.language_model
    language_model.config = replace(language_model.config, fixed_tail=ZERO_3B.fixed_tail)
    return loaded


def _line(measurement: "Measurement") -> str:
    clips = measurement.clips
    stages = (1000 * seconds / clips.audio_seconds for seconds in clips.seconds_by_stage.values())
    return (
        f"{measurement.rows:5} {1000 * measurement.step_seconds:6.1f} "
        f"{measurement.model_speed:12.1f} {clips.speed:7.1f} "
        + " ".join(f"{stage:8.2f}" for stage in stages)
        + f" {clips.peak_memory_bytes / 1e9:12.1f}"
    )
