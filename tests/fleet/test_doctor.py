import re
import socket

import pytest

from hibiki_cli.commands.doctor.backends import check_backends
from hibiki_cli.commands.doctor.faults import LOCAL_NETWORK
from tests.servers import HIBIKI, free_port


def findings() -> dict:
    return {finding.subject: finding for finding in check_backends()}


def test_a_sound_machine_passes_and_ends_by_translating(spawn, service_env, s3_server, tmp_path):
    env_file = tmp_path / "worker.env"
    settings = service_env | {"HIBIKI_MODEL_ID": "digits"}
    env_file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    doctor = spawn(HIBIKI, "--env-file", env_file, "doctor")
    assert doctor.wait() == 0
    passed = re.findall(r"^ok +(\w+)", doctor.output, re.M)
    assert {"Redis", "Durability", "Storage", "Model", "Memory", "Translation"} <= set(passed)
    assert "'three one four one five'" in doctor.output.splitlines()[-1]
    assert s3_server.keys(service_env["HIBIKI_STORAGE_URL"]) == set()


def test_a_missing_model_fails_and_a_lone_machine_needs_no_servers(spawn):
    doctor = spawn(HIBIKI, "doctor", "--model", "/no/such/model")
    assert doctor.wait() == 1
    assert re.findall(r"^skip +(\w+)", doctor.output, re.M) == ["Redis", "Storage"]
    assert re.search(r"^FAIL +Model .*/no/such/model.*\n +Fix ", doctor.output, re.M)


def test_a_redis_that_may_lose_jobs_is_named(service_env, redis_server):
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    durability = findings()["Durability"]
    assert durability.verdict == "warn"
    assert "set `maxmemory-policy noeviction`" in durability.detail


def test_a_wrong_password_is_named_and_not_shown(service_env, redis_server, monkeypatch):
    redis_server.client.config_set("requirepass", "right")
    monkeypatch.setenv("HIBIKI_REDIS_URL", redis_server.url.replace("//", "//:hunter2@"))
    found = findings()
    assert (found["Redis"].verdict, found["Storage"].verdict) == ("FAIL", "ok")
    assert "password" in found["Redis"].fix and "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("name", "value", "subject", "advice"),
    [
        ("HIBIKI_REDIS_URL", "redis://127.0.0.1:{closed}", "Redis", "Redis is running"),
        ("HIBIKI_STORAGE_URL", "", "Settings", "s3://bucket/prefix"),
        ("HIBIKI_STORAGE_URL", "s3://absent", "Storage", "Create the bucket"),
        ("HIBIKI_STORAGE_URL", "file:///dev/null/folder", "Storage", "may write there"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{closed}", "Storage", "AWS_ENDPOINT_URL"),
        ("AWS_ENDPOINT_URL", "no scheme", "Storage", "AWS_ENDPOINT_URL"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "Storage", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_each_fault_gets_its_fix(service_env, s3_server, monkeypatch, name, value, subject, advice):
    if name == "AWS_SECRET_ACCESS_KEY" and not s3_server.is_garage:
        pytest.skip("moto checks no signatures")
    monkeypatch.setenv(name, value.format(closed=free_port()))
    finding = findings()[subject]
    assert finding.verdict == "FAIL"
    assert advice in finding.fix, finding.detail


def test_errno_65_is_explained(service_env, monkeypatch):
    def blocked(*_):
        raise OSError(65, "No route to host")

    monkeypatch.setattr(socket.socket, "connect", blocked)
    assert [finding.fix for finding in findings().values()] == [LOCAL_NETWORK, LOCAL_NETWORK]
