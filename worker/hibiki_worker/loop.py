"""The worker's loop: renew the lease, hand in what has ended, claim what there is room for."""

import faulthandler
import logging
import math
import time
from queue import Empty, SimpleQueue

from hibiki_infer.engine.messages import EngineStatus
from hibiki_infer.translator import Translator
from hibiki_jobs.celery_app import TaskRunner
from hibiki_jobs.errors import JobsError, StoreFault, StoreUnavailable
from hibiki_jobs.logs import redact
from hibiki_jobs.storage import Storage
from hibiki_jobs.store.fleet import DiskRoom, WorkerInfo, WorkerState
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.pieces import PieceStore
from hibiki_worker.attempt import JobAttempt
from hibiki_worker.disk import ScratchDisk
from hibiki_worker.health import CHECKED_BYTES, WorkerHealth
from hibiki_worker.live.host import LiveHost
from hibiki_worker.metrics import Metrics
from hibiki_worker.pieces.helping import SharedPiece
from hibiki_worker.settings import WorkerSettings
from hibiki_worker.speed import Speedometer
from hibiki_worker.tools import Tools
from hibiki_worker.work import Work

log = logging.getLogger(__name__)

# While it has jobs: how soon progress shows, and a canceled job stops.
REPORT_SECONDS = 0.4
# How often a worker with long jobs asks whether one of them should give way.
MAKE_WAY_SECONDS = 1
# How long a call to the store can take, with Redis timing out.
SLOWEST_CALL_SECONDS = 30


class WorkerLoop:
    """Makes every claim, renewal and hand-in, on one thread. The work itself runs in Celery."""

    def __init__(
        self,
        identity: WorkerInfo,
        settings: WorkerSettings,
        store: JobStore,
        storage: Storage,
        translator: Translator,
        metrics: Metrics,
    ) -> None:
        # Not an Event: only this may be used from a signal handler.
        self._alarms: SimpleQueue[None] = SimpleQueue()
        self._identity = identity
        self._settings = settings
        self._fleet = store.fleet
        self._pieces = PieceStore(store.connection, settings)
        health, disk = WorkerHealth(storage, self.wake), ScratchDisk(settings)
        self._tools = Tools(
            settings, store, self._pieces, storage, translator, health, disk, metrics
        )
        self._runner = TaskRunner(settings, identity.id, self.wake)
        self._live = LiveHost(identity.id, settings, translator, metrics.registry, self.wake)
        self._work: list[Work] = []
        self._speedometer = Speedometer()
        self._drain_deadline = math.inf
        self._renewed_at = self._made_way_at = -math.inf
        self._redis_is_away = False

    @property
    def _attempts(self) -> list[JobAttempt]:
        return [work for work in self._work if isinstance(work, JobAttempt)]

    def wake(self) -> None:
        self._alarms.put(None)

    def drain(self) -> None:
        """Claim no more, and stop once the jobs are done. A second call hands them back now."""
        grace = self._settings.drain_seconds if self._drain_deadline == math.inf else 0
        self._drain_deadline = time.monotonic() + grace
        self.wake()

    def snapshot(self) -> tuple[WorkerInfo, EngineStatus, int]:
        engine = self._tools.translator.status()
        problem = engine.failure or self._tools.health.problem
        state: WorkerState = "unhealthy" if problem else "ready"
        present = {
            "state": state if self._drain_deadline == math.inf else "draining",
            "problem": problem and redact(problem),
            "rows": engine.rows,
            "max_rows": engine.max_rows,
            "speed": self._speedometer.speed,
            **self._live.report(),
        }
        return self._identity.model_copy(update=present), engine, len(self._attempts)

    def run(self) -> int:
        """Work until drained or broken, and return the process's exit status."""
        self._live.start()
        while True:
            # Listed first, so that the snapshot shows whatever fault ended them.
            ended = [work for work in self._work if work.ended]
            worker, engine, _ = self.snapshot()
            self._live.accepting &= worker.state == "ready"
            if cause := self._fatal_fault(engine):
                log.critical("giving up: %s", cause)
                self._leave(crashed=True)
                return 1
            try:
                self._take_turn(worker, ended)
            except StoreFault as error:
                log.critical("giving up: %s", error)
                self._leave(crashed=False)
                return 1
            if worker.state == "draining" and (
                not (self._work or self._live.sessions) or time.monotonic() >= self._drain_deadline
            ):
                self._leave(crashed=False)
                return 0
            self._sleep()

    def _fatal_fault(self, engine: EngineStatus) -> str | None:
        if engine.stalled_seconds > self._settings.stall_seconds:
            return f"The engine has made no step for {engine.stalled_seconds:.0f} s."
        if self._runner.stopped:
            return "Celery has stopped."
        # A restart would not mend bad weights, and no job is to blame: it stays up, unhealthy.
        return None if engine.bad_weights else engine.failure

    def _take_turn(self, worker: WorkerInfo, ended: list[Work]) -> None:
        self._runner.start_lost()
        try:
            self._renew(worker)
            for work in ended:
                self._renew_if_due(worker)
                self._hand_in(work)
            self._dispatch()
            self._make_way(worker)
            self._claim_jobs(worker)
            self._claim_pieces(worker)
        except StoreUnavailable as error:
            if not self._redis_is_away:
                log.warning("running jobs go on: %s", error)
            self._redis_is_away = True
        else:
            self._redis_is_away = False

    def _make_way(self, worker: WorkerInfo) -> None:
        """Tell jobs that may soon go back to the queue to get ready for that."""
        if worker.state == "draining":
            for attempt in self._attempts:
                attempt.keeper.saver.hurry()
        long = [attempt for attempt in self._attempts if attempt.claim.is_long]
        if long and time.monotonic() > self._made_way_at + MAKE_WAY_SECONDS:
            leaving = self._fleet.make_way(worker.id, self._disk_room())
            self._made_way_at = time.monotonic()
            for attempt in long:
                if attempt.token in leaving and not attempt.keeper.giving_way:
                    attempt.log.info("giving way once its running pieces are stored")
                    attempt.keeper.giving_way = True

    def _claim_jobs(self, worker: WorkerInfo) -> None:
        while worker.state == "ready" and self._drain_deadline == math.inf:
            if not (claim := self._fleet.claim(worker.id, self._disk_room())):
                return
            attempt = JobAttempt(claim, self._tools, self.wake)
            attempt.log.info("claimed attempt %d for %s", claim.job.attempts, worker.model)
            self._take_on(attempt, worker)

    def _claim_pieces(self, worker: WorkerInfo) -> None:
        """Give the rows that jobs have left idle to the pieces that are on offer."""
        held = [work for work in self._work if isinstance(work, SharedPiece)]
        news = self._pieces.renew(worker.id, self._idle_rows(), [piece.token for piece in held])
        for piece in held:
            if piece.token in news.lost:
                piece.lost.set()
        for attempt in self._attempts:
            attempt.keeper.fleet_has_idle_rows = news.others_have_idle_rows
        while news.has_offers and (
            claim := self._pieces.claim(worker.id, self._idle_rows(), worker.max_rows)
        ):
            self._take_on(SharedPiece(claim, self._tools, self.wake), worker)

    def _take_on(self, work: Work, worker: WorkerInfo) -> None:
        self._work.append(work)
        self._dispatch()
        self._renew_if_due(worker)

    def _idle_rows(self) -> int:
        # Counted first, so that a row that reaches the engine meanwhile is not missed by both.
        to_come = sum(work.rows_to_come for work in self._work if not work.ended)
        return max(self._tools.idle_rows() - to_come, 0)

    def _disk_room(self) -> DiskRoom:
        room = self._tools.disk.room(sum(each.claim.job.scratch_bytes for each in self._attempts))
        if room.capacity < CHECKED_BYTES:
            self._tools.health.fault("The worker's disk is full.")
        return room

    def _renew_if_due(self, worker: WorkerInfo) -> None:
        """Renew in the middle of a turn, which with a slow Redis could outlast the lease."""
        if time.monotonic() - self._renewed_at > self._settings.renewal_seconds:
            self._renew(worker)

    def _renew(self, worker: WorkerInfo) -> None:
        # Kills the process if this loop stops, as when a hung engine holds the interpreter's lock.
        limit = self._settings.stall_seconds + self._settings.lease_seconds
        faulthandler.dump_traceback_later(limit + SLOWEST_CALL_SECONDS, exit=True)

        reports = {attempt.progress: attempt.progress.report() for attempt in self._attempts}
        lost, drained = self._fleet.renew(worker, list(reports.values()))
        # The store keeps jobs from a worker that an operator has drained, but not live sessions.
        self._live.accepting = worker.state == "ready" and not drained
        self._renewed_at = time.monotonic()
        for progress, report in reports.items():
            progress.delivered(report)
        self._speedometer.update({work.token: work.audio_seconds for work in self._work})
        for work in self._work:
            if work.token in lost:
                work.lost.set()

    def _dispatch(self) -> None:
        """Give Celery what is claimed. A job that must run alone waits until it is."""
        for work in self._work:
            must_wait = work.alone and len(self._work) > 1 and not work.lost.is_set()
            if not (work.dispatched or must_wait):
                work.dispatched = True
                self._runner.start(work.task_name, work.job_id, work.token, work.run)

    def _hand_in(self, work: Work) -> None:
        try:
            work.hand_in()
        except StoreFault:
            work.log.exception("could not hand the work in")
            work.release("crashed")
        self._work.remove(work)

    def _leave(self, *, crashed: bool) -> None:
        for attempt in self._attempts:
            attempt.log.warning("giving the job up")
        try:
            self._fleet.leave(self._identity.id, crashed=crashed)
        except JobsError as error:
            log.warning("its jobs will be requeued when its lease runs out: %s", error)
        else:
            self._runner.sign_off()

    def _sleep(self) -> None:
        seconds = self._settings.renewal_seconds
        if self._work or self._redis_is_away:
            seconds = min(seconds, REPORT_SECONDS)
        try:
            self._alarms.get(timeout=seconds)
            while True:
                self._alarms.get_nowait()
        except Empty:
            pass
