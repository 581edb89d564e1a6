"""One try at one job: download, translate, render, upload."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from hibiki_infer.audio.limits import Limits
from hibiki_infer.errors import Canceled, InputError, TranslationError
from hibiki_infer.result import Translation
from hibiki_jobs.celery_app import JOB_TASK, TaskFailed
from hibiki_jobs.errors import StorageError
from hibiki_jobs.record import ErrorRecord, JobOutcome, OutputRecord
from hibiki_jobs.routing import expected_seconds
from hibiki_jobs.store.fleet import Claim, Release
from hibiki_worker.pieces.keeper import FleetKeeper
from hibiki_worker.progress import ProgressLog
from hibiki_worker.rendering import Rendered, render_outputs
from hibiki_worker.results import result_files
from hibiki_worker.tools import Tools
from hibiki_worker.work import Work


class JobAttempt(Work):
    task_name = JOB_TASK

    def __init__(self, claim: Claim, tools: Tools, on_end: Callable[[], None]) -> None:
        super().__init__(claim.job.id, claim.token, tools, on_end)
        self.claim = claim
        self.alone = claim.alone
        self.progress = ProgressLog(claim)
        self.keeper = FleetKeeper(claim, tools)
        self._own_seconds = 0.0
        self._outcome = JobOutcome()
        self._filled_disk = False
        self._seconds: dict[str, float] = {}

    @property
    def audio_seconds(self) -> float:
        done = self.progress.fraction * expected_seconds(self.claim.job.input)
        self._own_seconds = max(self._own_seconds, done - self.keeper.seconds_from_elsewhere)
        return self._own_seconds

    @property
    def rows_to_come(self) -> int:
        if self.keeper.pieces_cut:
            return 0
        return self._tools.translator.status().max_rows if self.claim.is_long else 1

    def hand_in(self) -> None:
        if self._release:
            self.release(self._release)
            lost = self.lost.is_set()
            result = ("dropped", "claim_lost") if lost else ("handed_back", self._release)
        elif not self._tools.store.fleet.finish(self.claim, self._outcome):
            result = ("dropped", "result_refused")
        else:
            error = self._outcome.error
            result = ("failed", error.code) if error else ("succeeded", "ok")
        self._tools.metrics.outcomes.labels(*result).inc()
        self.log.info("%s: %s", *result)

    def release(self, reason: Release) -> None:
        need = self._tools.disk.need_after_filling(self.claim.job) if self._filled_disk else None
        self._tools.store.ledger.discard(self._reserved_keys)
        self._tools.store.fleet.release(self.claim, reason, scratch_bytes=need)

    def _perform(self) -> None:
        try:
            with closing(self.keeper):
                self._outcome = self._translate_and_store()
        except (InputError, TranslationError) as error:
            self._outcome = JobOutcome(error=ErrorRecord(code=error.code, message=str(error)))
            raise TaskFailed(error.code) from None
        except OSError as error:
            self._filled_disk = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise

    def _translate_and_store(self) -> JobOutcome:
        job, started = self.claim.job, time.monotonic()
        # It has no name, so a worker that is killed leaves nobody's audio behind.
        with TemporaryFile() as source, ExitStack() as scratch:
            with self._timing("download"):
                self._tools.download(job.input.key, source, self.lost)
            try:
                result = self._translate(source)
            except Canceled:
                if not self.lost.is_set():
                    self.keeper.saver.flush()
                raise
            with self._timing("render") if job.options.outputs else nullcontext():
                rendered = render_outputs(result, source, job.options.outputs, self.lost, scratch)
            with self._timing("upload"):
                # The longer a translation took, the longer it is worth waiting for storage.
                output = self._upload(result, rendered, patience=time.monotonic() - started)

        total = job.earlier_attempt_seconds + time.monotonic() - started
        seconds = {"queue_wait": job.queue_seconds} | self._seconds | result.seconds
        seconds["total"] = total
        self._tools.metrics.on_translation(result, seconds)
        return JobOutcome.model_validate(
            {
                "output": output,
                "warnings": [asdict(warning) for warning in (*result.warnings, *rendered.warnings)],
                "metrics": {stage: round(value, 4) for stage, value in seconds.items()},
            }
        )

    def _translate(self, source: BinaryIO) -> Translation:
        job, tools, settings = self.claim.job, self._tools, self._tools.settings
        if job.progress:
            read_words = partial(tools.store.word_changes, job.id)
            self.progress.start_from(tools.persist(read_words, self.lost))
        self.keeper.resume(self.lost)
        options = job.options
        greedy = settings.is_greedy(options.greedy, options.temperature)
        # Greedy decoding has a fixed seed of its own.
        draws = options.seed is None and not greedy and options.temperature != 0
        return tools.translator.translate(
            source,
            track=options.track,
            channels=options.channels,
            start=options.start,
            end=options.end,
            greedy=greedy,
            seed=job.default_seed if draws else options.seed,
            temperature=options.temperature,
            limits=Limits(settings.max_audio_seconds, settings.max_upload_bytes),
            on_progress=self.progress.note,
            cancel=self.lost,
            keeper=self.keeper,
        )

    def _upload(self, result: Translation, rendered: Rendered, patience: float) -> OutputRecord:
        tools = self._tools
        with result_files(self.claim, result, rendered.files) as (output, files):
            self._reserved_keys = output.keys
            tools.persist(partial(tools.store.ledger.reserve, output.keys), self.lost)
            for key, file in files.items():
                tools.persist(partial(self._put, key, file), self.lost, patience)
        return output

    def _put(self, key: str, file: IO[bytes]) -> None:
        try:
            self._tools.storage.put(key, file)
        except StorageError:
            if self.keeper.pieces_cut > 1:
                self.keeper.make_room()
            raise

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[stage] = time.monotonic() - started
