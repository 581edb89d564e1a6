"""Many viewers of one long translation share its words."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hibiki_jobs.storage import Storage
from hibiki_jobs.store.jobs import JobStore
from tests.api.harness import assert_problem, read_events

WORDS = [f"word{number}" for number in range(1_200)]
TEXT = " ".join(WORDS)


@pytest.fixture
def reads(monkeypatch) -> Counter:
    """Counts whole objects read from storage, and words read from the store's log."""
    counts, read_all, word_changes = Counter(), Storage.read_all, JobStore.word_changes

    def counted_read(storage, key):
        counts["objects"] += 1
        return read_all(storage, key)

    def counted_changes(store, *args):
        changes = word_changes(store, *args)
        counts["words"] += sum(len(change.words) for change in changes)
        return changes

    monkeypatch.setattr(Storage, "read_all", counted_read)
    monkeypatch.setattr(JobStore, "word_changes", counted_changes)
    return counts


def test_a_transcript_is_made_once_for_all_its_viewers_and_dies_with_its_job(api, worker, reads):
    url = api.submit()["urls"]["self"]
    worker.translate(TEXT)

    with ThreadPoolExecutor(16) as pool:
        subtitles = set(pool.map(lambda _: api.get(f"{url}/transcript?format=vtt").text, range(16)))
        texts = set(pool.map(lambda _: api.get(url).json()["output"]["text"], range(16)))

    assert len(subtitles) == 1 and WORDS[-1] in subtitles.pop()
    assert texts == {TEXT}
    assert reads["objects"] == 2
    assert api.get(f"{url}/transcript").text == f"{TEXT}\n"
    api.delete(url)
    assert_problem(api.get(f"{url}/transcript?format=vtt"), 404, "not_found")


def test_a_failure_to_read_is_not_remembered(api, worker):
    url = api.submit()["urls"]["self"]
    worker.translate("three")
    key = worker.store.get("alice", worker.held.job.id).output.tokens_key
    worker.storage.copy(key, "aside")
    worker.storage.delete([key])
    assert_problem(api.get(f"{url}/transcript"), 404, "not_found")
    worker.storage.copy("aside", key)
    assert api.get(f"{url}/transcript").text == "three\n"


def test_followers_share_one_copy_of_the_words_and_get_them_in_small_events(api, worker, reads):
    url = api.submit()["urls"]["events"]
    worker.claim()
    worker.say(" ".join([*WORDS[:-1], "wrong"]))

    with ExitStack() as stack:
        followers = [read_events(stack.enter_context(api.stream("GET", url))) for _ in range(5)]
        for events in followers:
            assert next(events)[0] == "status"
            assert [len(next(events)[1]["words"]) for _ in range(3)] == [500, 500, 200]
        worker.finish(TEXT)
        for (reset, _), *batches, (_, ended) in followers:
            assert (reset, ended["status"]) == ("reset", "succeeded")
            assert [word["text"] for _, data in batches for word in data["words"]] == WORDS

    # The tokens file is read once for the words, and once for the job's text.
    assert reads == {"words": len(WORDS), "objects": 2}
