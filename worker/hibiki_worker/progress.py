"""Carries a job's progress and words from the thread that translates it to the store."""

from collections import deque
from collections.abc import Iterable
from operator import attrgetter

from hibiki_infer.result import Progress
from hibiki_jobs.record import WordChange
from hibiki_jobs.store.fleet import Claim, ProgressReport

_identity = attrgetter("text", "start", "end")


class ProgressLog:
    """Reports only what is new, so that what an earlier attempt sent stands."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        # How far this attempt is, which may be less than the job's `progress`.
        self.fraction = 0.0
        self._sent: list[tuple[str, float, float]] = []
        self._word_count = 0
        self._changes: deque[WordChange] = deque()

    def start_from(self, earlier: Iterable[WordChange]) -> None:
        for change in earlier:
            self._sent[change.kept :] = map(_identity, change.words)

    def note(self, progress: Progress) -> None:
        kept, words = progress.kept_words, progress.new_words
        agreed = kept
        for word, sent in zip(words, self._sent[kept : kept + len(words)], strict=False):
            if _identity(word) != sent:
                break
            agreed += 1
        count = kept + len(words)
        ends_early = count < len(self._sent) and (kept < self._word_count or progress.fraction == 1)
        if agreed < count or ends_early:
            change = {"kept": agreed, "words": words[agreed - kept :]}
            self._changes.append(WordChange.model_validate(change, from_attributes=True))
            self._sent[agreed:] = map(_identity, words[agreed - kept :])
        self._word_count, self.fraction = count, progress.fraction

    def report(self) -> ProgressReport:
        progress = max(self.fraction, self._claim.job.progress)
        return ProgressReport(self._claim, progress, self._changes.copy())

    def delivered(self, report: ProgressReport) -> None:
        for _ in report.words:
            self._changes.popleft()
