"""`hibiki finetune` and `hibiki distill`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.batch.inputs import recordings_in
from hibiki_cli.commands.train.progress import ProgressLines
from hibiki_cli.errors import UsageError
from hibiki_cli.model_checks import check_on_silence, require_scoring
from hibiki_cli.options import BaseOption, LanguagesOption, language_codes

STEPS, LEARNING_RATE, BATCH_SIZE = 2000, 1e-4, 16


def _above_zero(rate: float) -> float:
    if not 0 < rate < math.inf:
        raise typer.BadParameter("it must be above 0")
    return rate


Output = Annotated[
    Path, typer.Option("--output", "-o", help="A new or empty folder, or that of a run to resume.")
]
Model = Annotated[
    str | None,
    typer.Option(help="The unquantized model to start from. By default, Kyutai's Hibiki-Zero 3B."),
]
StepCount = Annotated[int, typer.Option(min=1)]
LearningRate = Annotated[float, typer.Option(callback=_above_zero, help="At its highest.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Examples in each step.")]
Seed = Annotated[int, typer.Option(min=0)]
Cache = Annotated[
    Path | None,
    typer.Option(help="A folder of codes for runs to share. By default, in the output."),
]


def finetune(
    pairs_file: Annotated[
        Path,
        typer.Argument(
            metavar="PAIRS.jsonl", help='Rows of {"source": PATH, "target": PATH, "text": ENGLISH}.'
        ),
    ],
    output: Output,
    model: Model = None,
    base: BaseOption = None,
    steps: StepCount = STEPS,
    learning_rate: LearningRate = LEARNING_RATE,
    batch_size: BatchSize = BATCH_SIZE,
    seed: Seed = 0,
    validation: Annotated[
        Path | None,
        typer.Option(help="Rows as for `hibiki eval`. The step with the best chrF is kept."),
    ] = None,
    max_delay: Annotated[
        float,
        typer.Option(min=0, max=0.5, help="Of a target, as a share of its source's length."),
    ] = 0.5,
    source_noise: Annotated[
        float,
        typer.Option(min=0, max=0.5, help="The share of source codes to replace at random."),
    ] = 0,
    languages: LanguagesOption = None,
    cache: Cache = None,
) -> None:
    """Train every weight of a model on translated recordings, to teach it a language."""
    from hibiki_lab.training.examples import Variation
    from hibiki_lab.training.finetune import finetune as train
    from hibiki_lab.training.run_folder import RunFolder
    from hibiki_lab.training.starting_point import starting_point
    from hibiki_lab.training.trainer import Schedule

    if validation:
        require_scoring()
    codes = language_codes(languages)
    with starting_point(model, base) as start:
        record = train(
            start,
            pairs_file,
            RunFolder(output),
            Schedule(steps, learning_rate, batch_size, seed),
            Variation(max_delay, source_noise),
            ProgressLines(),
            validation_file=validation,
            languages=codes,
            cache=cache,
        )
    kept = (
        f"step {record.best_step}, with chrF {record.best_chrf:.2f}"
        if validation
        else "its last step"
    )
    print(f"Wrote {output} at {kept}, for {', '.join(codes or start.config.languages)}", flush=True)
    if not codes:
        print("To list it for other languages, repeat the command with --languages")
    check_on_silence(output)


def distill(
    audio_folder: Annotated[
        Path, typer.Argument(metavar="AUDIO_DIR", help="Speech in the model's source languages.")
    ],
    output: Output,
    model: Model = None,
    base: BaseOption = None,
    steps: StepCount = STEPS,
    learning_rate: LearningRate = LEARNING_RATE,
    batch_size: BatchSize = BATCH_SIZE,
    seed: Seed = 0,
    cache: Cache = None,
) -> None:
    """Give a model a parallel codebook head: faster, but it can lose the speaker's voice."""
    from hibiki_lab.training.distill import distill as train
    from hibiki_lab.training.run_folder import RunFolder
    from hibiki_lab.training.starting_point import starting_point
    from hibiki_lab.training.trainer import Schedule

    if not audio_folder.is_dir():
        raise UsageError(f"{audio_folder} is not a folder")
    paths = [path for path, _ in recordings_in(audio_folder)]
    schedule = Schedule(steps, learning_rate, batch_size, seed)
    with starting_point(model, base) as start:
        train(start, audio_folder, paths, RunFolder(output), schedule, ProgressLines(), cache=cache)
    print(f"Wrote {output}. Listen to it before you serve it", flush=True)
    check_on_silence(output)
