"""Examples for distillation: what the model itself makes of some recordings."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hibiki_infer.audio import reader
from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.engine.engine import Engine
from hibiki_infer.engine.messages import Sampling
from hibiki_infer.engine.pending import Pending
from hibiki_infer.errors import DatasetError
from hibiki_infer.frames import Samples, Tokens
from hibiki_infer.pipeline.cutting import cut
from hibiki_lab.evaluation.pairs import blaming, check_every
from hibiki_lab.training.codes import CodeCache, digest
from hibiki_lab.training.examples import ended, example
from hibiki_lab.training.progress import Reporter, tracked
from hibiki_lab.training.recordings import Recording
from hibiki_lab.training.starting_point import ENGINE_ROWS, StartingPoint

PieceKey = tuple[str, int]


class Teacher:
    """Translates pieces in one batch, and caches each as an example."""

    def __init__(self, start: StartingPoint, engine: Engine, cache: CodeCache) -> None:
        self._engine, self._cache = engine, cache
        self._coder, self._config = start.coder(), start.config
        self._keys: list[PieceKey] = []
        self._running: deque[tuple[PieceKey, Samples, Pending]] = deque()

    def hear(self, recording: Recording) -> None:
        with blaming(recording.path.name):
            blocks = reader.read(recording.path, DEFAULT_LIMITS, [])
            for piece in cut(blocks, self._config.max_piece_seconds):
                self._keys.append(key := (recording.digest, piece.span.start))
                if self._cache.get(key) is None:
                    self._translate(key, piece.samples)

    def examples(self) -> list[Tokens]:
        """Finish every piece heard and give its example, which is empty if the model ran away."""
        while self._running:
            self._keep_oldest()
        return [cached["frames"] for key in self._keys if (cached := self._cache.get(key))]

    def _translate(self, key: PieceKey, samples: Samples) -> None:
        sampling = Sampling(seed=int(digest(key), 16))
        self._running.append((key, samples, Pending(self._engine.submit, samples, sampling)))
        if len(self._running) > 2 * ENGINE_ROWS:
            self._keep_oldest()

    def _keep_oldest(self) -> None:
        key, samples, pending = self._running.popleft()
        blocks, frames = pending.blocks(), np.zeros(0, np.int32)
        if blocks[-1].ending == "eos":
            said = np.vstack([np.column_stack([b.text_tokens, b.codes]) for b in blocks])
            generated = ended(said, self._coder.silence, self._config)
            frames = example(generated, self._coder.source(samples, len(generated)))
        self._cache.put(key, frames=frames)


def teacher_examples(
    start: StartingPoint,
    recordings: Sequence[Recording],
    of: Path,
    cache: CodeCache,
    report: Reporter,
) -> list[Tokens]:
    with closing(Engine.load(start.model, base=start.base, max_rows=ENGINE_ROWS)) as engine:
        teacher = Teacher(start, engine, cache)
        heard = tracked(recordings, "Translating", report)
        check_every(
            ((repr(str(each.path.parent)), each) for each in heard), teacher.hear, of, "file"
        )
        pieces = teacher.examples()
    examples = [frames for frames in pieces if len(frames)]
    if not examples:
        raise DatasetError(f"{of} has no speech that the model can translate")
    if runaways := len(pieces) - len(examples):
        report(f"Left out {runaways} of {len(pieces)} pieces, on which the model never ended")
    return examples
