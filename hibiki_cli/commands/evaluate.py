"""`hibiki eval`: scores a model on recordings whose English is known."""

import json
import time
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError
from hibiki_cli.model_checks import require_scoring
from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption

Threshold = Annotated[float | None, typer.Option(rich_help_panel="Thresholds: exit 1 past any")]

_LABELS = {
    "chrf": "chrF",
    "bleu": "BLEU",
    "wer": "WER (%)",
    "empty": "Empty outputs (%)",
    "clean_endings": "Clean endings (%)",
    "loops": "Loops (%)",
    "length_ratio": "Length ratio",
    "lag": "Lag (s)",
    "speed": "Speed (x real time)",
}


def evaluate(
    pairs_file: Annotated[
        Path,
        typer.Argument(metavar="PAIRS.jsonl", help='Rows of {"source": PATH, "text": ENGLISH}.'),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new or empty folder. By default eval-DATE-TIME."),
    ] = None,
    model: ModelOption = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    max_rows: MaxRowsOption = None,
    greedy: Annotated[
        bool, typer.Option(envvar="HIBIKI_GREEDY", help="Always take the likeliest token.")
    ] = False,
    seed: int = 0,
    min_chrf: Threshold = None,
    min_bleu: Threshold = None,
    max_wer: Threshold = None,
    max_empty: Threshold = None,
    min_clean_endings: Threshold = None,
    max_loops: Threshold = None,
    min_length_ratio: Threshold = None,
    max_length_ratio: Threshold = None,
    max_lag: Threshold = None,
    min_speed: Threshold = None,
) -> None:
    """Score a model on recordings whose English is known, to gate a rollout."""
    from rich.console import Console
    from rich.progress import track

    from hibiki_infer import Translator
    from hibiki_infer.engine.engine import Engine
    from hibiki_lab.evaluation.outputs import translate_pairs
    from hibiki_lab.evaluation.pairs import read_pairs
    from hibiki_lab.evaluation.silence import silence_gate

    require_scoring()
    from hibiki_lab.evaluation.scores import score

    pairs = read_pairs(pairs_file)
    folder = output or Path(time.strftime("eval-%Y%m%d-%H%M%S"))
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} already holds files: name a new or empty folder")
    engine = Engine.load(model, quantization=quantization, base=base, max_rows=max_rows)
    folder.mkdir(parents=True, exist_ok=True)
    with Translator(engine) as translator, (folder / "outputs.jsonl").open("w") as rows:
        gate, outputs, started = silence_gate(engine), [], time.perf_counter()
        # A retry would hide the very faults that are being counted.
        translate = partial(translator.translate, greedy=greedy, seed=seed, retry=False)
        at_once, errors = 2 * engine.status().max_rows, Console(stderr=True)
        with closing(translate_pairs(translate, pairs, folder, at_once)) as running:
            for each in track(running, "Translating", len(pairs), console=errors, transient=True):
                outputs.append(each)
                print(json.dumps(asdict(each)), file=rows)
        scores = asdict(score(outputs, time.perf_counter() - started))

    report = {"model": asdict(engine.info), "rows": len(pairs), **scores}
    report["silence_gate"] = asdict(gate) | {"passed": gate.passed}
    (folder / "scores.json").write_text(json.dumps(report, indent=2) + "\n")
    print(f"{engine.info.name} ({engine.info.precision}) on {len(pairs)} rows, written to {folder}")
    for name, value in scores.items():
        print(f"{_LABELS[name]:21}{_shown(value)}")
    print(f"{'Silence gate':21}{gate}")

    floors = {"chrf": min_chrf, "bleu": min_bleu, "clean_endings": min_clean_endings}
    floors |= {"length_ratio": min_length_ratio, "speed": min_speed}
    ceilings = {"wer": max_wer, "empty": max_empty, "loops": max_loops}
    ceilings |= {"length_ratio": max_length_ratio, "lag": max_lag}
    misses = _misses(scores, floors, "least", -1) + _misses(scores, ceilings, "most", 1)
    if misses or not gate.passed:
        raise UsageError("; ".join(misses + ["the silence gate failed"] * (not gate.passed)))


def _misses(
    scores: dict[str, float | None], limits: dict[str, float | None], side: str, sign: int
) -> list[str]:
    return [
        f"{_LABELS[name]} is {_shown(value)}, and must be at {side} {limit:g}"
        for name, limit in limits.items()
        if limit is not None and ((value := scores[name]) is None or sign * (value - limit) > 0)
    ]


def _shown(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.2f}"
