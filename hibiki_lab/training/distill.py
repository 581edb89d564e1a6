"""Distils a model's depformer into a parallel head. The rest of the model stays as it is."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hibiki_infer.checkpoint.loader import materialize, working_precision
from hibiki_infer.checkpoint.model_folder import SAME_TRAITS, origin, write_companions
from hibiki_infer.errors import DatasetError, ModelError
from hibiki_infer.frames import Tokens
from hibiki_infer.model.language_model import LanguageModel
from hibiki_lab.evaluation.pairs import check_every
from hibiki_lab.training.codes import CodeCache, digest, digest_files
from hibiki_lab.training.initial_head import initial_head, without_depformer
from hibiki_lab.training.losses import imitation_loss
from hibiki_lab.training.parameters import Parameters
from hibiki_lab.training.progress import Reporter
from hibiki_lab.training.recordings import Recording
from hibiki_lab.training.run import Draw, Run
from hibiki_lab.training.run_folder import RunFolder, RunRecord
from hibiki_lab.training.starting_point import StartingPoint
from hibiki_lab.training.teacher_examples import teacher_examples
from hibiki_lab.training.trainer import Schedule, Trainer, require_memory


def distill(
    start: StartingPoint,
    audio_folder: Path,
    paths: Sequence[Path],
    folder: RunFolder,
    schedule: Schedule,
    report: Reporter,
    *,
    cache: Path | None = None,
) -> RunRecord:
    """Train a parallel head on `paths`, the recordings that were found in `audio_folder`."""
    config, files = start.config, start.files
    if config.has_parallel_head:
        raise ModelError(f"{start.model} has a parallel head already")
    if not paths:
        raise DatasetError(f"There are no recordings in {audio_folder}")
    labelled = ((repr(str(path.parent)), path) for path in paths)
    recordings = check_every(labelled, Recording.at, audio_folder, "file")
    stored = start.parameters(working_precision(start.half_precision))
    head = initial_head(stored, config)
    require_memory(head, frozen=stored)
    model = digest_files(files.weights())
    recipe = {"model": model, "audio": digest([r.digest for r in recordings])}
    with folder.held():
        run = Run(folder, recipe, schedule, report)
        changes = {"parallel_head": True, "distilled_from": origin(start.model, start.base)}
        write_companions(folder.path, files, SAME_TRAITS, changes)
        if not run.is_finished:
            codes = CodeCache(cache or folder.codes, model, files.settings)
            examples = teacher_examples(start, recordings, audio_folder, codes, report)
            teacher = LanguageModel(Parameters(stored), config)
            materialize(teacher)
            trainer = Trainer(head, partial(imitation_loss, teacher), config, schedule)
            del head  # or its first weights would stay in memory to the end
            rows = [_always(frames) for frames in examples]
            run.train(trainer, rows, start.half_precision, frozen=without_depformer(stored))
    return run.record


def _always(frames: Tokens) -> Draw:
    return lambda _random: frames
