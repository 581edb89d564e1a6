"""Fine-tunes every weight of a model on pairs of recordings."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mlx.core as mx

from hibiki_infer.checkpoint.model_folder import Traits, origin, write_companions
from hibiki_infer.translator import Translator
from hibiki_lab.evaluation.outputs import translate_pairs
from hibiki_lab.evaluation.pairs import Pair, check_every, read_pairs, read_rows
from hibiki_lab.training.codes import CodeCache, digest, digest_files
from hibiki_lab.training.examples import Variation
from hibiki_lab.training.losses import translation_loss
from hibiki_lab.training.pairs import TrainingPair, encode_pair, parse_pair
from hibiki_lab.training.progress import Reporter, tracked
from hibiki_lab.training.run import Draw, Run, Validation
from hibiki_lab.training.run_folder import RunFolder, RunRecord
from hibiki_lab.training.starting_point import ENGINE_ROWS, StartingPoint
from hibiki_lab.training.trainer import Schedule, Trainer, require_memory

VALIDATIONS = 10
# Shorter pieces would cut sentences apart, which is worse than a length the model has not seen.
SHORTEST_PIECE_LIMIT = 20


def finetune(
    start: StartingPoint,
    pairs_file: Path,
    folder: RunFolder,
    schedule: Schedule,
    variation: Variation,
    report: Reporter,
    *,
    validation_file: Path | None = None,
    languages: tuple[str, ...] | None = None,
    cache: Path | None = None,
) -> RunRecord:
    """Train `start` on the pairs, or resume doing so, and write the model into the run's folder."""
    config, files = start.config, start.files
    pairs = read_rows(pairs_file, partial(parse_pair, tokenizer=start.tokenizer, config=config))
    held_out = read_pairs(validation_file) if validation_file else []
    parameters = start.parameters(mx.float32)
    require_memory(parameters)
    recipe = asdict(variation) | {
        "model": digest_files(files.weights()),
        "pairs": digest([pair.content for pair in pairs]),
        "validation": digest([(digest_files([pair.source]), pair.text) for pair in held_out]),
    }
    with folder.held():
        run = Run(folder, recipe, schedule, report)
        traits = Traits(languages, _piece_limit(pairs, config.max_piece_seconds))
        changes = {"finetuned_from": origin(start.model, start.base)}
        write_companions(folder.path, files, traits, changes)
        if not run.is_finished:
            rows = _rows(start, pairs, pairs_file, variation, cache or folder.codes, report)
            trainer = Trainer(parameters, partial(translation_loss, config), config, schedule)
            del parameters  # or the first weights would stay in memory to the end
            validation = Validation(
                partial(_chrf, folder, held_out), math.ceil(schedule.steps / VALIDATIONS)
            )
            run.train(
                trainer, rows, start.half_precision, validation=validation if held_out else None
            )
    return run.record


def _piece_limit(pairs: Sequence[TrainingPair], limit: float) -> float:
    """The longest piece to allow: a fine-tune forgets how to go on for longer than its rows."""
    longest = math.ceil(max(pair.source.seconds for pair in pairs))
    return min(max(longest, SHORTEST_PIECE_LIMIT), limit)


def _rows(
    start: StartingPoint,
    pairs: Sequence[TrainingPair],
    of: Path,
    variation: Variation,
    cache: Path,
    report: Reporter,
) -> list[Draw]:
    coder, config = start.coder(), start.config
    shapes = config.delays, config.generated_streams
    codes = CodeCache(cache, digest_files([start.files.mimi()]), shapes)
    encoded = check_every(
        ((f"line {pair.line}", pair) for pair in tracked(pairs, "Encoding", report)),
        partial(encode_pair, variation=variation, coder=coder, cache=codes, config=config),
        of,
    )
    return [partial(pair.draw, silence=coder.silence, config=config) for pair in encoded]


def _chrf(folder: RunFolder, pairs: Sequence[Pair], weights: Path) -> float:
    """Score weights free-running, through the serving engine, just as `hibiki eval` does."""
    from hibiki_lab.evaluation.scores import score

    with (
        Translator.from_pretrained(weights, base=str(folder.path), max_rows=ENGINE_ROWS) as model,
        TemporaryDirectory() as scratch,
    ):
        translate, started = partial(model.translate, seed=0, retry=False), time.perf_counter()
        outputs = list(translate_pairs(translate, pairs, Path(scratch), 2 * ENGINE_ROWS))
        return score(outputs, time.perf_counter() - started).chrf
