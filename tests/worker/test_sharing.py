"""Which worker gets which job."""

import numpy as np
import soundfile

from tests.faults.launcher import HELD, TEXT
from tests.servers import CLIPS, wait_for


def test_eight_jobs_spread_over_four_idle_workers_and_a_newcomer_gets_the_next(cluster):
    # With so long a lease, only Celery's messages can start these jobs in time.
    cluster.configure(lease_seconds=1000)
    workers = [cluster.start_worker() for _ in range(4)]
    cluster.start_api()
    for worker in workers:
        cluster.wait_for_state(worker)

    for job in [cluster.submit(temperature=HELD) for _ in range(8)]:
        cluster.wait(job, "processing")
    assert [cluster.listing(worker).jobs for worker in workers] == [2, 2, 2, 2]

    idle = cluster.start_worker()
    cluster.wait_for_state(idle)
    for job in [cluster.submit(temperature=HELD) for _ in range(2)]:
        cluster.wait(job, "processing")
    assert cluster.listing(idle).jobs == 2


def test_a_short_clip_starts_while_long_files_fill_the_worker(cluster, tmp_path):
    speech, rate = soundfile.read(CLIPS / "es.flac")
    soundfile.write(long := tmp_path / "long.flac", np.pad(speech, (0, 130 * rate)), rate)
    cluster.start_worker(max_jobs=2)
    cluster.start_api()
    first, second, third = (cluster.submit(long, temperature=HELD) for _ in range(3))
    cluster.wait(first, "processing")
    cluster.wait(second, "processing")

    assert cluster.wait(cluster.submit())["output"]["text"] == TEXT
    assert cluster.job(third)["status"] == "queued"


def test_jobs_reach_workers_by_model_name_and_by_language(cluster):
    zero = cluster.start_worker(model_name="zero", max_jobs=1)
    viet = cluster.start_worker(model_name="viet", languages="VI")
    cluster.start_api()
    cluster.wait_for_state(zero)
    cluster.wait_for_state(viet)

    def model_for(**fields):
        return cluster.wait(cluster.submit(**fields), "succeeded")["model"]

    assert model_for() == model_for(source_lang="fr") == model_for(model="zero") == "zero"
    assert cluster.post(model="unheard-of").status_code == 422

    backlog = [cluster.submit(temperature=HELD) for _ in range(3)]
    assert model_for(source_lang="vi") == model_for(model="viet") == "viet"
    assert cluster.job(backlog[-1])["status"] == "queued"

    viet.popen.terminate()
    wait_for(lambda: not cluster.listing(viet))
    waiting = cluster.job(cluster.submit(model="viet"))
    assert (waiting["status"], waiting["queue_position"]) == ("queued", 1)
