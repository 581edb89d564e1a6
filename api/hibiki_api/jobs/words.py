"""A job's words so far, held once for all who follow it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.results.reading import ResultReader
from hibiki_common.words import Word
from hibiki_jobs.errors import JobsError
from hibiki_jobs.record import JobRecord, WordChange
from hibiki_jobs.store.jobs import JobStore

_WORDS_AN_EVENT = 500


class SharedWords:
    """One job's words: from the store's log while it runs, and then from its result."""

    def __init__(self, store: JobStore, results: ResultReader) -> None:
        self.words: list[Word] = []
        # How many words still stood, each time that some were withdrawn.
        self.withdrawals: list[int] = []
        self._store = store
        self._results = results
        self._reading = asyncio.Lock()
        self._reads_begun = 0
        self._changes_read = 0
        self._final = False

    async def refresh(self, job: JobRecord) -> None:
        """Brings the words up to date. Followers who ask during a read share the next one."""
        reads_before = self._reads_begun
        async with self._reading:
            if self._final:
                return
            if job.ended:
                self._replace(
                    0, (await self._results.tokens(job.output)).words if job.output else []
                )
                self._final = True
            elif (job.started_at or self._changes_read) and self._reads_begun == reads_before:
                self._reads_begun += 1
                with suppress(JobsError):
                    read = self._store.word_changes
                    self._apply(await run_in_threadpool(read, job.id, self._changes_read))

    def _apply(self, changes: Sequence[WordChange]) -> None:
        start = min([len(self.words), *(change.kept for change in changes)])
        tail = self.words[start:]
        for change in changes:
            tail[change.kept - start :] = change.words
        self._replace(start, tail)
        self._changes_read += len(changes)

    def _replace(self, start: int, tail: list[Word]) -> None:
        pairs = zip(self.words[start:], tail, strict=False)
        standing = start + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if standing < len(self.words):
            self.withdrawals.append(standing)
        self.words[start:] = tail


class WordFeed:
    """One follower's place in a job's words."""

    def __init__(self, shared: SharedWords) -> None:
        self.refresh = shared.refresh
        self._shared = shared
        self._sent = 0
        self._withdrawals_seen = 0

    def catch_up(self) -> Iterator[schemas.Reset | list[Word]]:
        """Yields what the follower lacks, a little at a time. The words may change in between."""
        shared = self._shared
        while True:
            withdrawals = shared.withdrawals[self._withdrawals_seen :]
            self._withdrawals_seen += len(withdrawals)
            if any(standing < self._sent for standing in withdrawals):
                self._sent = 0
                yield schemas.Reset()
            elif added := shared.words[self._sent : self._sent + _WORDS_AN_EVENT]:
                self._sent += len(added)
                yield added
            else:
                return


class WordFeeds:
    """Opens feeds. A job's words are dropped when its last follower leaves."""

    def __init__(self, store: JobStore, results: ResultReader) -> None:
        self._store = store
        self._results = results
        self._followed: WeakValueDictionary[str, SharedWords] = WeakValueDictionary()

    def open(self, job_id: str) -> WordFeed:
        return WordFeed(self._followed.setdefault(job_id, SharedWords(self._store, self._results)))
