"""Long recordings are shared, resumed and set aside, and come out the same."""

import io
import json
import signal

import numpy as np
import pytest
import soundfile

from hibiki_api.auth.keys import LOCAL_APP
from hibiki_infer import Translator
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_jobs.record import InputRecord, Submission
from tests.faults.clock import FINISHED, ClockEngine
from tests.library.stand_in import random_talk
from tests.servers import S3Server, wait_for


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    samples, _ = random_talk(np.random.default_rng(1), 400, pauses=(1, 2, 4, 12))
    soundfile.write(path, samples, SAMPLE_RATE)
    return path


def start_clock(cluster, free_pieces=1000, **settings):
    clock = json.dumps({"max_rows": 2, "free_pieces": free_pieces})
    return cluster.start_worker("clock", env={"CLOCK": clock}, default_worker=True, **settings)


def pieces_done(*workers):
    return sum(line["message"] == FINISHED for worker in workers for line in worker.logs)


def stored(cluster, job):
    return cluster.redis.client.hlen(f"hibiki:stored:{job}")


def assert_undisturbed(cluster, job, talk):
    """Returns how many pieces the recording has."""
    cluster.wait(job, "succeeded")
    with Translator(engine := ClockEngine()) as translator:
        expected = translator.translate(talk, seed=cluster.store.get(LOCAL_APP, job).default_seed)
    expected.write_wav(wav := io.BytesIO())
    assert cluster.http.get(f"/v1/jobs/{job}/audio").content == wav.getvalue()
    words = cluster.http.get(f"/v1/jobs/{job}/tokens").json()["words"]
    assert [word["text"] for word in words] == expected.text.split()

    # No word was taken back, or sent twice.
    count = 0
    for change in cluster.store.word_changes(job):
        assert change.kept == count
        count += len(change.words)
    assert count == len(words)
    wait_for(lambda: not cluster.objects("pieces/"))
    return len(engine.samplings)


def test_a_recording_that_is_spread_killed_and_resumed_comes_out_the_same(cluster, talk):
    cluster.configure(lease_seconds=3, piece_delay_seconds=0)
    doomed = [start_clock(cluster, free_pieces=4) for _ in range(2)]
    cluster.start_api()
    for worker in doomed:
        cluster.wait_for_state(worker)
    job = cluster.submit(talk)
    # Each worker's share of the pieces, as neither goes past its fourth.
    wait_for(lambda: stored(cluster, job) == 8)
    before = wait_for(lambda: (now := cluster.job(job))["progress"] > 0.1 and now)
    for worker in doomed:
        worker.kill()
    assert cluster.wait(job, "queued")["progress"] >= before["progress"]
    # A piece that they were writing as they died goes when its reservation runs out.
    for key in cluster.redis.client.zrange("hibiki:reserved", 0, -1):
        cluster.redis.client.zadd("hibiki:reserved", {key: 0})

    heir = start_clock(cluster)
    assert assert_undisturbed(cluster, job, talk) == 8 + pieces_done(heir)
    done = cluster.job(job)
    assert (done["attempts"], done["started_at"]) == (2, before["started_at"])
    # The dead attempt, with its lease, is work and not waiting.
    assert done["metrics"]["total"] > 3


def test_a_drain_stores_what_is_finished_and_a_lost_piece_is_made_again(cluster, talk):
    cluster.configure(lease_seconds=3, piece_delay_seconds=1000)
    leaving = start_clock(cluster, free_pieces=3)
    cluster.start_api()
    job = cluster.submit(talk)
    wait_for(lambda: pieces_done(leaving) == 3)
    assert not cluster.objects("pieces/")
    leaving.send(signal.SIGTERM)
    wait_for(lambda: stored(cluster, job) == 3)
    leaving.send(signal.SIGTERM)
    assert leaving.wait() == 0

    bucket, lost = cluster.storage_url.split("/")[2], min(cluster.objects("pieces/"))
    cluster.s3.client.delete_object(Bucket=bucket, Key=f"hibiki/{lost}")
    heir = start_clock(cluster)
    assert assert_undisturbed(cluster, job, talk) == 2 + pieces_done(heir)
    assert cluster.job(job)["attempts"] == 1


def test_stored_pieces_make_room_for_a_result_that_storage_refuses(cluster, talk):
    if not S3Server.is_garage:
        pytest.skip("moto has no quotas")
    cluster.configure(lease_seconds=3, piece_delay_seconds=0)
    start_clock(cluster, free_pieces=3)
    cluster.start_api()
    job = cluster.submit(talk)
    wait_for(lambda: stored(cluster, job) == 3)
    with cluster.s3.full(cluster.storage_url):
        cluster.gate.touch()
        wait_for(lambda: not cluster.objects("pieces/"))
    assert cluster.wait(job, "succeeded")["attempts"] == 1


def test_a_long_job_gives_way_to_another_apps_file_and_loses_nothing(cluster, talk):
    cluster.configure(lease_seconds=5)
    worker = start_clock(cluster, free_pieces=2, max_jobs=1)
    cluster.start_api()
    long = cluster.submit(talk)
    wait_for(lambda: pieces_done(worker) == 2)

    audio = io.BytesIO()
    soundfile.write(audio, *soundfile.read(talk, 125 * SAMPLE_RATE), format="WAV")
    key = cluster.store.ledger.reserve_input()
    bucket = cluster.storage_url.split("/")[2]
    cluster.s3.client.put_object(Bucket=bucket, Key=f"hibiki/{key}", Body=audio.getvalue())
    source = InputRecord(key=key, bytes=audio.tell(), duration=125)
    other = cluster.store.submit(Submission(app="other", input=source))
    wait_for(lambda: cluster.store.get("other", other.id).status == "processing")
    cluster.gate.touch()

    pieces = assert_undisturbed(cluster, long, talk)
    assert cluster.store.get("other", other.id).status == "succeeded"
    assert worker.metric("hibiki_job_outcomes_total", outcome="handed_back") == 1
    with Translator(engine := ClockEngine()) as translator:
        translator.translate(io.BytesIO(audio.getvalue()))
    assert pieces_done(worker) == pieces + len(engine.samplings)
