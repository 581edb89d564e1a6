"""`hibiki serve`, with its own Redis and folder storage."""

import shutil
import signal
import socket
import stat
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from hibiki_api.auth.keys import LOCAL_APP
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.jobs import JobStore
from tests.api.harness import silent_wav
from tests.cluster import TRANSLATIONS, App
from tests.jobs.helpers import submit
from tests.servers import HIBIKI, RedisServer, free_port, wait_for


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


@pytest.fixture
def serve(spawn, tmp_path):
    app, started, seen = App(free_port()), [], []

    def start(*flags, ready=True, within=()):
        place = ["--port", app.port, "--data-dir", tmp_path / "my data"]
        process = spawn(*within, HIBIKI, "serve", "--model", "digits", *place, *flags)
        started.append(process)
        if ready:
            wait_for(lambda: "Ready at" in process.output or not process.running)
            process.children = psutil.Process(process.popen.pid).children()
            seen.extend(process.children)
        return process

    start.app = app
    yield start
    for process in started:
        # It may have restarted some of its children since.
        if process.running:
            seen.extend(psutil.Process(process.popen.pid).children())
        process.kill()
    for process in alive(seen):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def child(serve_process, word):
    children = psutil.Process(serve_process.popen.pid).children()
    return next(each for each in alive(children) if word in (each.name(), *each.cmdline()))


def redis_of(serve_process):
    return next(each for each in serve_process.children if each.name().endswith("-server"))


def test_it_is_private_restarts_a_dead_worker_and_stops_everything_on_ctrl_c(serve, tmp_path):
    process = serve()
    redis = redis_of(process)
    assert redis.net_connections("inet") == []
    (socket_path,) = {connection.laddr for connection in redis.net_connections("unix")} - {""}
    for folder in (Path(socket_path).parent, tmp_path / "my data"):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    second = serve("--port", free_port(), ready=False)
    assert second.wait() == 1
    assert "Another `hibiki serve` is using" in second.output

    child(process, "worker").terminate()
    wait_for(lambda: "Restarting the worker" in process.output)
    job = serve.app.wait(serve.app.submit("pt", greedy=True), "succeeded")
    assert job["output"]["text"] == TRANSLATIONS["pt"]

    children = psutil.Process(process.popen.pid).children()
    process.send(signal.SIGINT)
    assert process.wait() == 0
    assert alive(children) == []


def test_its_jobs_carry_on_after_it_is_killed(serve):
    first = serve()
    # With its guard and worker killed too, Redis and the API are left behind.
    child(first, "hibiki_cli.commands.serve.children").kill()
    worker = child(first, "worker")
    first.kill()
    worker.terminate()
    wait_for(lambda: not alive([worker]))
    job = serve.app.submit("pt", greedy=True)

    second = serve()
    assert alive(first.children) == []
    assert serve.app.wait(job, "succeeded")["output"]["text"] == TRANSLATIONS["pt"]

    second.kill()
    wait_for(lambda: not alive(second.children))


def test_a_log_that_a_power_cut_left_with_a_zeroed_tail_is_mended(serve, tmp_path):
    redis = RedisServer(tmp_path / "my data" / "redis")
    with closing(JobStore(Settings(redis_url=redis.url, storage_url="file:///unused"))) as store:
        job = store.cancel(LOCAL_APP, submit(store, LOCAL_APP).id)
    redis.kill()
    (log,) = (tmp_path / "my data").rglob("*.incr.aof")
    # The last write was cut short, and the rest of its block never reached the disk.
    damaged = log.read_bytes() + b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSE" + bytes(4096)
    log.write_bytes(damaged)

    process = serve()
    assert serve.app.job(job.id)["status"] == "canceled"
    (copy,) = (tmp_path / "my data").rglob("*.damaged-*")
    assert copy.read_bytes() == damaged
    assert "4,096 zero bytes" in process.output and str(copy) in process.output


def test_with_its_disk_full_it_refuses_uploads_and_deleting_frees_space(serve, tmp_path):
    # A 64 MB disk that only this `hibiki serve` sees.
    (data := tmp_path / "my data").mkdir()
    mount = 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, data]
    if not shutil.which("unshare") or subprocess.call([*small_disk, "true"]):
        pytest.skip("needs Linux's mount namespaces")
    process, app = serve(within=small_disk), serve.app
    disk = Path(f"/proc/{process.popen.pid}/root{data}")
    # The audio is followed by padding, so it takes much room and no time.
    (large := tmp_path / "large.wav").write_bytes(silent_wav(0.5) + bytes(4_000_000))

    answers = [app.post(large) for _ in range(16)]
    jobs = [answer.json()["id"] for answer in answers if answer.status_code == 202]
    assert len(jobs) > 10 and answers[-1].json()["code"] == "storage_unavailable"
    assert all(app.wait(job)["status"] == "succeeded" for job in jobs)
    assert "Restarting" not in process.output

    # Another program takes the reserve too.
    with suppress(OSError), (disk / "hog").open("wb", buffering=0) as hog:
        hog.write(bytes(64 << 20))
    wait_for(lambda: "is full" in process.output)
    wait_for(lambda: app.http.get(f"/v1/jobs/{jobs[0]}/audio").is_success)
    assert app.post("pt").status_code == 503
    for job in jobs:
        wait_for(lambda job=job: app.http.delete(f"/v1/jobs/{job}").status_code != 503)
    assert app.wait(app.submit("pt", greedy=True))["output"]["text"] == TRANSLATIONS["pt"]
    wait_for((disk / "ballast").exists)


def test_a_taken_port_or_a_missing_model_is_a_clear_error(serve, tmp_path):
    with socket.create_server(("127.0.0.1", serve.app.port)):
        process = serve(ready=False)
        assert process.wait() == 1
    assert process.output.startswith(f"error: Cannot listen on 127.0.0.1:{serve.app.port}")

    process = serve("--model", tmp_path / "nowhere", ready=False)
    assert process.wait() == 1
    assert "nowhere" in process.output
    assert "Traceback" not in process.output
