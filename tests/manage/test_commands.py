"""`hibiki jobs`, `drain` and `resume`, and a `submit` that is run again."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from hibiki_cli.errors import UsageError
from hibiki_cli.main import app
from tests.api.harness import FRENCH, SPANISH, silent_wav


@pytest.fixture
def hibiki(api, tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that holds eps/a.flac and eps/b.flac."""
    (tmp_path / "eps").mkdir()
    (tmp_path / "eps" / "a.flac").write_bytes(FRENCH)
    (tmp_path / "eps" / "b.flac").write_bytes(SPANISH)
    monkeypatch.chdir(tmp_path)

    def run(*words, key="alice", code=0):
        env = {"HIBIKI_URL": api.url, "HIBIKI_API_KEY": f"{key}-secret"}
        result = CliRunner().invoke(app, words, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def test_a_repeat_joins_the_jobs_and_fetches_what_is_missing(hibiki, api, start_worker, tmp_path):
    first = hibiki("submit", "eps", "--no-wait")
    a, b = first.stdout.split()
    assert f"eps/a.flac -> {a}" in first.stderr and "No worker is ready" in first.stderr
    assert hibiki("submit", "eps", "--no-wait", "--priority", "5").stdout == first.stdout

    worker = start_worker(api)
    for _ in (a, b):
        worker.finish() if worker.claim().job.id == a else worker.fail("translation_failed")
    with ThreadPoolExecutor() as pool:
        pool.submit(worker.translate, "two seven")
        last = hibiki("submit", "eps", "-o", "out", "--transcript")
    assert last.stdout == "three one four\ntwo seven\n" and "No worker" not in last.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"a.en.wav", "b.en.wav"}
    assert [job["retry_of"] for job in api.jobs()] == [b, None, None]


def test_other_audio_other_options_and_fresh_make_new_jobs(hibiki, api, tmp_path):
    def submit(*flags):
        return hibiki("submit", "eps/a.flac", "--no-wait", *flags).stdout

    ids = [submit(), submit("--seed", "0"), submit("--fresh")]
    assert submit() == ids[-1]
    (tmp_path / "eps" / "a.flac").write_bytes(SPANISH)
    assert len({*ids, submit()}) == len(api.jobs()) == 4


def test_list_get_cancel_and_retry(hibiki, api, worker):
    done = api.submit(name="done\N{RIGHT-TO-LEFT OVERRIDE}.flac", metadata='{"call": 7}')["id"]
    worker.translate()
    queued = api.submit(name="[red]queued.flac")["id"]

    header, *rows = (line.split() for line in hibiki("jobs", "list").stdout.splitlines())
    assert header == ["Job", "Status", "Age", "Audio", "Name"]
    assert [(row[0], row[-1]) for row in rows] == [
        (queued, "[red]queued.flac"),
        (done, "done?.flac"),
    ]
    header, _, row = map(str.split, hibiki("jobs", "list", key="ops").stdout.splitlines())
    assert (header[1:5], row[1:4]) == (
        ["App", "Status", "Worker", "Age"],
        ["alice", "succeeded", "w"],
    )
    filters = ["--metadata", '{"call": 7}', "--after", "2020-01-01", "--status", "succeeded"]
    assert [job["id"] for job in json.loads(hibiki("jobs", "list", *filters, "--json").stdout)] == [
        done
    ]
    assert hibiki("jobs", "list", "--ids", "--limit", "1").stdout == f"{queued}\n"
    assert "three one four" in hibiki("jobs", "get", done).stdout

    canceled = hibiki("jobs", "cancel", "job_0", queued, "--json", code=1)
    assert json.loads(canceled.stdout)["status"] == "canceled" and "job_0" in canceled.stderr
    worker.store.fleet.leave("w")
    retried = hibiki("jobs", "retry", queued)
    assert "No worker is ready" in retried.stderr
    assert hibiki("jobs", "retry", queued).stdout == retried.stdout and len(api.jobs()) == 3


def test_downloads_are_named_after_recordings_and_replace_nothing(hibiki, api, worker, tmp_path):
    ids = [api.submit(name="../talk.flac")["id"] for _ in range(2)]
    worker.translate("one")
    worker.translate("two")
    out = tmp_path / "out"
    hibiki("jobs", "download", *ids, "-o", "out", "--format", "txt")
    texts = {path.name: path.read_text() for path in out.iterdir()}
    assert texts == {"talk.en.txt": "one\n", f"{ids[1]}-talk.en.txt": "two\n"}

    again = ["jobs", "download", ids[1], "-o", "out", "--format", "txt"]
    assert "--overwrite" in hibiki(*again).stderr and (out / "talk.en.txt").read_text() == "one\n"
    hibiki(*again, "--overwrite")
    assert (out / "talk.en.txt").read_text() == "two\n"
    saved = json.loads(hibiki("jobs", "download", ids[0], "-o", "x.wav", "--json").stdout)
    assert saved["files"] == ["x.wav"] and (tmp_path / "x.wav").read_bytes() == silent_wav(1)


def test_drain_resume_and_the_queue_by_app(hibiki, api, worker):
    def status():
        return [line.split() for line in hibiki("status", key="ops").stdout.splitlines()]

    api.submit()
    assert hibiki("drain", "w", "--wait", key="ops").stdout == "w is drained. It holds no jobs.\n"
    assert status()[1][:2] == ["w", "drained"] and status()[-1][:3] == ["alice", "0", "1"]
    hibiki("resume", "w", key="ops")
    worker.store.fleet.renew(worker.info)
    assert status()[1][:2] == ["w", "ready"]
    with pytest.raises(UsageError, match="no worker or host nobody"):
        hibiki("drain", "nobody", key="ops")
