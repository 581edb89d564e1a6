"""A unit of work: what one Celery task runs, and the worker's loop then hands in."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Event
from typing import ClassVar

from hibiki_infer.errors import Canceled, EngineError
from hibiki_jobs.celery_app import TaskFailed
from hibiki_jobs.errors import ObjectMissing, StorageError
from hibiki_jobs.store.fleet import Release
from hibiki_worker.health import describe
from hibiki_worker.tools import Tools

log = logging.getLogger(__name__)


class Work(ABC):
    """Runs one claim on a thread of Celery's pool. Only the worker's loop ends the claim."""

    task_name: ClassVar[str]

    def __init__(self, job_id: str, token: str, tools: Tools, on_end: Callable[[], None]) -> None:
        self.job_id = job_id
        self.token = token
        # Whether it may be what killed earlier workers, so that nothing may run beside it.
        self.alone = False
        self.dispatched = False
        self.ended = False
        # Set once the work is no longer this worker's.
        self.lost = Event()
        self.log = logging.LoggerAdapter(log, {"job_id": job_id})
        self._tools = tools
        self._on_end = on_end
        # Why the work must go back, if it must.
        self._release: Release | None = None
        self._reserved_keys: list[str] = []

    @property
    @abstractmethod
    def audio_seconds(self) -> float:
        """How much audio this worker has translated for it so far."""

    @property
    @abstractmethod
    def rows_to_come(self) -> int:
        """The rows that it is about to ask the engine for."""

    def run(self) -> str:
        """Do the work, and say how it went: that is the task's result."""
        try:
            self._release = self._release_after(self._perform)
            if self._release in ("crashed", "input_missing"):
                raise TaskFailed(self._release)
            return "handed back" if self._release else "done"
        finally:
            self.ended = True
            self._on_end()

    @abstractmethod
    def hand_in(self) -> None:
        """Tell the store how the work ended. Safe to repeat."""

    @abstractmethod
    def release(self, reason: Release) -> None:
        """Give the work back to the store."""

    @abstractmethod
    def _perform(self) -> None: ...

    def _release_after(self, perform: Callable[[], None]) -> Release | None:
        health = self._tools.health
        try:
            perform()
        except TaskFailed:
            raise
        except (Canceled, EngineError):
            return "blameless"  # The worker's loop knows of both already.
        except ObjectMissing:
            health.fault("A job's audio is not in this worker's storage. Is it the API's?")
            return "input_missing"
        except (OSError, StorageError) as error:
            health.fault(describe(error))
            return "blameless"
        except Exception as error:
            self.log.exception("the attempt crashed")
            health.fault(f"A job raised {type(error).__name__}.")
            return "crashed"
        health.job_went_through()
        return None
