"""One real API and one real worker on the digits model, shared by the tests that look at them."""

import io
import subprocess
import wave

import pytest

from hibiki_worker.metrics import STAGES
from tests.cluster import TRANSLATIONS, Cluster
from tests.servers import HIBIKI, RedisServer, wait_for


@pytest.fixture(scope="module")
def service(tmp_path_factory, s3_server):
    folder = tmp_path_factory.mktemp("service")
    cluster = Cluster(folder, RedisServer(folder), s3_server)
    try:
        worker = cluster.start_worker("digits", greedy=1, log_level="debug")
        cluster.start_api()
        yield cluster, worker, cluster.wait(cluster.submit("fr"))
    finally:
        cluster.close()
        cluster.redis.kill()


def test_an_upload_becomes_english_text_audio_and_tokens(service):
    cluster, _, job = service
    assert (job["status"], job["attempts"], job["model"]) == ("succeeded", 1, "digits")
    assert job["output"]["text"] == TRANSLATIONS["fr"]
    assert set(job["metrics"]) == {*STAGES, "total"}

    tokens = cluster.http.get(f"/v1/jobs/{job['id']}/tokens").json()
    with wave.open(io.BytesIO(cluster.http.get(f"/v1/jobs/{job['id']}/audio").content)) as wav:
        assert wav.getparams()[:4] == (1, 2, 24_000, 1920 * len(tokens["text_tokens"]))
    assert [word["text"] for word in tokens["words"]] == TRANSLATIONS["fr"].split()


def test_the_live_words_add_up_to_the_text(service):
    cluster, _, job = service
    words = []
    for change in cluster.store.word_changes(job["id"]):
        words[change.kept :] = [word.text for word in change.words]
    assert " ".join(words) == TRANSLATIONS["fr"]


def test_the_worker_registers_itself_and_its_model(service):
    cluster, worker, _ = service
    listed = wait_for(lambda: (found := cluster.listing(worker)).speed and found)
    assert (listed.model, listed.state, listed.jobs) == ("digits", "ready", 0)
    assert listed.max_jobs >= 16
    assert listed.metrics_address.startswith("127.0.0.1:")
    (model,) = cluster.store.fleet.models()
    assert (model.name, sorted(model.languages)) == ("digits", ["de", "es", "fr", "pt"])


def test_metrics_describe_the_job(service):
    _, worker, job = service
    wait_for(lambda: worker.metric("hibiki_job_outcomes_total", outcome="succeeded") == 1)
    for stage in STAGES:
        assert worker.metric("hibiki_stage_seconds_count", stage=stage) == 1
        assert worker.metric("hibiki_stage_seconds_sum", stage=stage) > 0
    assert worker.metric("hibiki_audio_in_seconds_total") == pytest.approx(2.275, abs=0.01)
    assert worker.metric("hibiki_audio_out_seconds_total") == job["output"]["duration"]
    assert worker.metric("hibiki_step_seconds_count") == worker.metric("hibiki_batch_rows_sum") > 30
    assert worker.metric("hibiki_model_info", model="digits") == 1
    assert worker.metric("hibiki_model_load_seconds") > 0
    assert worker.metric("hibiki_mlx_memory_bytes", kind="peak") > 1e6
    assert worker.metric("hibiki_last_step_timestamp_seconds") > 1e9


def test_logs_name_the_job_and_hold_no_secret_or_transcript(service):
    cluster, worker, job = service

    def messages():
        return [line["message"] for line in worker.logs if line.get("job_id") == job["id"]]

    wait_for(lambda: messages() == ["claimed attempt 1 for digits", "succeeded: ok"])
    assert len(worker.logs) == len(worker.output.splitlines())
    for private in ("four one five", "Signature", cluster.env["AWS_SECRET_ACCESS_KEY"]):
        assert private not in worker.output


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        ([], {"HIBIKI_STORAGE_URL": ""}, "set HIBIKI_STORAGE_URL"),
        (["--languages", "french"], {}, "language codes such as fr,es"),
        ([], {"HIBIKI_REDIS_URL": "http://:hunter2@127.0.0.1"}, "must start with redis://"),
    ],
)
def test_a_bad_setting_gets_one_line(tmp_path, flags, env, message):
    env = {"HIBIKI_STORAGE_URL": tmp_path.as_uri()} | env
    done = subprocess.run([HIBIKI, "worker", *flags], env=env, capture_output=True, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert message in line
    assert "hunter2" not in line
