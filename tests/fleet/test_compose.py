"""The files in docker/, as far as they can be judged without running them."""

import json
import re
import subprocess

from dotenv import dotenv_values

from tests.fleet.stack import DOCKER, Stack, compose_config, image, require
from tests.servers import ROOT


def test_compose_asks_for_the_servers_address(tmp_path):
    config = compose_config(tmp_path / "docker", "")
    assert config.returncode != 0
    assert "IP address in docker/.env" in config.stderr


def test_only_ports_with_a_login_face_the_network(tmp_path):
    config = compose_config(tmp_path / "docker", "HIBIKI_SERVER_IP=192.0.2.1")
    published = {
        (name, port["host_ip"], port["target"])
        for name, service in json.loads(config.stdout)["services"].items()
        for port in service.get("ports", ())
    }
    assert published == {
        ("api", "192.0.2.1", 8000),
        ("redis", "192.0.2.1", 6380),
        ("garage", "192.0.2.1", 3900),
        ("grafana", "192.0.2.1", 3000),
        ("prometheus", "127.0.0.1", 9090),
    }


def test_the_images_do_not_run_as_root():
    assert image("api")["user"] == image("worker")["user"] == "10001"


def test_secrets_are_made_once_and_differ_between_installs(tmp_path):
    require("openssl")
    first, second = Stack(tmp_path / "first"), Stack(tmp_path / "second")

    def made_by(stack: Stack) -> list[str]:
        stack.run("secrets")
        files = [("worker", "worker.env"), ("grafana", "password"), ("redis", "key.pem")]
        return [stack.secret(*file).read_text() for file in files]

    secrets = made_by(first)
    assert made_by(first) == secrets
    assert not set(made_by(second)) & set(secrets)
    assert "HIBIKI_API_KEYS" not in secrets[0]


def test_outside_storage_replaces_garage_for_the_api_and_every_worker(tmp_path):
    require("openssl")
    outside = {
        "HIBIKI_STORAGE_URL": "s3://ours/jobs",
        "AWS_REGION": "eu-west-3",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "te/st+ing",
    }
    stack = Stack(tmp_path, "".join(f"{name}={value}\n" for name, value in outside.items()))
    stack.run("secrets")
    for file in (("api", "api.env"), ("worker", "local.env"), ("worker", "worker.env")):
        variables = dotenv_values(stack.secret(*file))
        assert outside.items() <= variables.items()
        assert not {"AWS_ENDPOINT_URL", "HIBIKI_S3_PUBLIC_URL", "HIBIKI_STORAGE_DISK"} & {
            *variables
        }


def test_the_alerts_pass_their_unit_tests():
    require("promtool")
    command = ["promtool", "test", "rules", DOCKER / "prometheus" / "alerts_test.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_unit_test_and_advice():
    def named_in(path) -> set[str]:
        return set(re.findall(r"\bHibiki[A-Z]\w+", path.read_text()))

    alerts = named_in(DOCKER / "prometheus" / "alerts.yml")
    assert alerts == named_in(DOCKER / "prometheus" / "alerts_test.yml")
    assert alerts == named_in(ROOT / "docs" / "operations.md")
