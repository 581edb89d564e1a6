"""`hibiki service` against stand-ins for sudo and launchctl. The plist's command really runs."""

import os
import plistlib
import signal
from pathlib import Path

import pytest
from dotenv import dotenv_values
from typer.testing import CliRunner

from hibiki_cli.commands.daemon import launchd
from hibiki_cli.commands.daemon.command import daemon
from tests.servers import HIBIKI, wait_for

# It drops `-o USER`, which only root could carry out.
SUDO = """#!/bin/bash
echo "$*" >> "${0%/*}/calls"
words=()
while (($#)); do if [ "$1" = -o ]; then shift; else words+=("$1"); fi; shift; done
exec "${words[@]}"
"""
# As the real one does, it shows a draining daemon for a while, and refuses to load it twice.
LAUNCHCTL = """#!/bin/bash
cd "${0%/*}"
case $1 in
  bootstrap) [ ! -e state ] || exit 5; echo running > state ;;
  bootout) echo SIGTERMed > state; exit 36 ;;
  print)
    [ -e state ] || exit 113
    printf '%s = {\\n\\tstate = %s\\n\\tpid = 7\\n\\t\\tstate = active\\n}\\n' "$2" "$(< state)"
    grep -q running state || rm state ;;
esac
"""


@pytest.fixture
def mac(tmp_path, monkeypatch, service_env) -> Path:
    """The folder of the stand-ins, whose file `calls` lists what ran under sudo."""
    (folder := tmp_path / "bin").mkdir()
    for name, script in (("sudo", SUDO), ("launchctl", LAUNCHCTL)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    for name in ("PLIST", "ROTATION", "LOGS"):
        monkeypatch.setattr(launchd, name, tmp_path / getattr(launchd, name).name)
    monkeypatch.setattr(launchd, "SETTINGS", tmp_path / "etc" / "worker.env")
    return folder


def run(*words: str):
    return CliRunner().invoke(daemon, words)


def install(*flags: str):
    return run("install", "--user", "op", *flags)


def test_print_works_anywhere_and_shows_no_secret(spawn):
    env = {"HIBIKI_DRAIN_SECONDS": "300", "HIBIKI_REDIS_URL": "redis://:hunter2@127.0.0.1"}
    process = spawn(HIBIKI, "service", "install", "--print", env=env)
    assert process.wait() == 0
    daemon = plistlib.loads(process.output.encode())
    assert (daemon["ProcessType"], daemon["KeepAlive"]) == ("Interactive", True)
    assert daemon["ExitTimeOut"] > 300
    assert daemon["UserName"] != "root"
    assert daemon["ProgramArguments"][0] == "/usr/bin/caffeinate"
    assert "hunter2" not in process.output


def test_the_installed_command_runs_a_worker_that_logs_and_drains(mac, spawn, store):
    assert install("--no-check", "--model", "digits", "--max-rows", "2").exit_code == 0
    daemon = plistlib.loads(launchd.PLIST.read_bytes())
    worker = spawn(*daemon["ProgramArguments"][3:], env=daemon["EnvironmentVariables"])
    assert [(each.model, each.max_rows) for each in wait_for(store.fleet.workers)] == [
        ("digits", 2)
    ]
    worker.send(signal.SIGTERM)
    assert (worker.wait(), worker.output, store.fleet.workers()) == (0, "", [])
    assert '"message": "stopped"' in (launchd.LOGS / "worker.log").read_text()
    assert launchd.ROTATION.read_text().startswith(f"{daemon['StandardErrorPath']} op: ")


def test_secrets_reach_only_the_users_own_file(mac, monkeypatch):
    secret = "it's \\n ${HOME} #é\\"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    monkeypatch.setenv("HIBIKI_API_KEYS", "not-for-workers")
    monkeypatch.chdir(mac.parent)
    assert install("--no-check", "--model", "bin").exit_code == 0
    saved = dotenv_values(launchd.SETTINGS, interpolate=False)
    assert (saved["AWS_SECRET_ACCESS_KEY"], saved["HIBIKI_MODEL_ID"]) == (secret, str(mac))
    assert "HIBIKI_API_KEYS" not in saved
    assert launchd.SETTINGS.stat().st_mode & 0o777 == 0o600
    calls = (mac / "calls").read_text()
    assert "install -o op -m 600" in calls
    assert "it's" not in calls + launchd.PLIST.read_text()


def test_it_installs_replaces_and_uninstalls(mac):
    assert run("status").exit_code == 1
    assert [install("--no-check").exit_code for _ in range(2)] == [0, 0]
    status = run("status")
    assert (status.exit_code, status.output.splitlines()[:2]) == (0, ["state: running", "pid: 7"])
    assert [run("uninstall").exit_code for _ in range(2)] == [0, 0]
    assert not any(path.exists() for path in (launchd.PLIST, launchd.SETTINGS, launchd.ROTATION))
    assert run("status").exit_code == 1


def test_nothing_is_installed_for_root_or_after_a_failed_check(mac, monkeypatch):
    assert "must not run as root" in str(run("install", "--user", "root").exception)
    assert "Nothing was installed" in str(install("--model", "/no/such/model").exception)
    monkeypatch.delenv("HIBIKI_REDIS_URL")
    assert "--env-file" in str(install().exception)
    assert not (mac / "calls").exists()
