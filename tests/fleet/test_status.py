import json

import pytest

from tests.jobs.helpers import register, submit
from tests.servers import HIBIKI, Process, free_port


@pytest.fixture
def status(cluster, tmp_path):
    def run(*flags, key="", port=cluster.port):
        env = {"HIBIKI_URL": f"http://127.0.0.1:{port}", "HIBIKI_API_KEY": key}
        (log := tmp_path / "status.log").unlink(missing_ok=True)
        process = Process([HIBIKI, "status", *flags], log, env)
        return process.wait(), process.output

    return run


def test_it_shows_the_workers_and_the_backlog(cluster, status):
    cluster.start_api(operator_keys="boss", api_keys="app")
    store = cluster.store
    assert status(key="boss") == (0, "Workers: none\nJobs: 0 processing, 0 queued\n")

    live = {"live_sessions": 1, "max_live_sessions": 8, "live_delay": 0.042}
    fast = register(store, "mini-1", speed=30, rows=1, max_rows=32, **live)
    register(store, "mini-2", state="unhealthy", problem="[red]disk\x1b[2J full")
    for _ in range(4):
        submit(store, seconds=3600)
    store.fleet.claim(fast.id)
    code, output = status(key="boss")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert code == 0
    assert lines[1].startswith("mini-1 ready digits 1/16 1/32 30.0x 1/8 (42 ms) 0 ")
    assert lines[2].startswith("mini-2 unhealthy digits 0/16 0/0 - 0/0 0 ")
    assert lines[4] == "mini-2: [red]disk?[2J full"
    assert lines[5] == "Workers: 1 ready, 1 unhealthy, at 30.0x real time"
    assert lines[6].startswith("Jobs: 1 processing, 3 queued (3.0 h of audio;")
    assert lines[7] == "Backlog: about 6.0 min"
    assert json.loads(status("--json", key="boss")[1])["queue"]["backlog_seconds"] == 360

    code, output = status(key="app")
    assert code == 1 and "an operator's key" in output


def test_it_says_when_the_api_is_down(status):
    code, output = status(port=free_port())
    assert code == 1
    assert output.startswith("error: Cannot reach the API") and output.count("\n") == 1
