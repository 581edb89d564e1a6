"""Runs the compose file with no Docker: each service's own command, files and mounts, on loopback.

A service's mounts become links in a folder of its own. Its paths, hosts and ports are rewritten.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from dotenv import dotenv_values

from tests.cluster import App, WorkerProcess
from tests.servers import HIBIKI, ROOT, free_port

DOCKER = ROOT / "docker"
PORTS = (3900, 3901, 3903, 6379, 6380, 8000, 9090, 9464)
PROGRAMS = {"python": sys.executable, "hibiki": HIBIKI, "/garage": "garage"}


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def compose_config(folder: Path, dot_env: str) -> subprocess.CompletedProcess:
    """`docker compose config` on a copy of docker/, which leaves out the reader's own `.env`."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    require(compose[0])
    if subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("needs Docker Compose")
    shutil.copytree(DOCKER, folder, ignore=shutil.ignore_patterns("*.env", "__pycache__"))
    (folder / ".env").write_text(dot_env)
    command = [*compose, "--profile", "worker", "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def image(target: str) -> dict:
    """The command, health check and variables of one stage of the Dockerfile."""
    text = (DOCKER / "Dockerfile").read_text().replace("\\\n", "")
    stage = text.split(f" AS {target}\n")[1].split("\nFROM ")[0]
    lines = dict(re.findall(r"^([A-Z]+) (.*)$", stage, re.M))
    return {
        "user": lines["USER"],
        "command": json.loads(lines["CMD"]),
        "healthcheck": json.loads(lines.get("HEALTHCHECK", "CMD []").split("CMD ")[1]),
        "environment": dict(pair.split("=") for pair in lines.get("ENV", "").split()),
    }


class Stack:
    def __init__(self, folder: Path, dot_env: str = ""):
        config = compose_config(folder / "docker", f"HIBIKI_SERVER_IP=127.0.0.1\n{dot_env}")
        assert (config.returncode, config.stderr) == (0, "")
        self.folder, self.services = folder, json.loads(config.stdout)["services"]
        self.ports = {port: free_port() for port in PORTS}
        self.processes: dict[str, WorkerProcess] = {}

    def start(self, name: str) -> WorkerProcess:
        service = self.services[name]
        built = image(service["build"]["target"]) if "build" in service else {}
        command = service["command"] or built["command"]
        if command[0].startswith("-"):  # The image's entry point is the program of that name.
            command = [name, *command]
        env = built.get("environment", {}) | service.get("environment", {})
        self._mount(name)
        env = {key: self._localize(name, value) for key, value in env.items()}
        if env_file := env.get("HIBIKI_ENV_FILE"):
            disk = dotenv_values(env_file).get("HIBIKI_STORAGE_DISK", "")
            env["HIBIKI_STORAGE_DISK"] = self._localize(name, disk)
        return self.spawn(name, self.command(name, command), env)

    def run(self, name: str) -> None:
        process = self.start(name)
        assert process.wait() == 0, process.output

    def spawn(self, name: str, command: list, env: dict | None = None) -> WorkerProcess:
        self.processes[name] = WorkerProcess(command, self.folder / f"{name}.log", env)
        return self.processes[name]

    def command(self, name: str, words: list[str]) -> list:
        return [PROGRAMS.get(words[0], words[0]), *(self._localize(name, w) for w in words[1:])]

    def secret(self, owner: str, name: str) -> Path:
        return self.folder / "volumes" / f"{owner}-secrets" / name

    def client(self, role: str, port: int | None = None) -> App:
        key = dotenv_values(self.secret("operator", f"{role}.env"))["HIBIKI_API_KEY"]
        app = App(port or self.ports[8000])
        app.http.headers["Authorization"] = f"Bearer {key}"
        return app

    def url(self, port: int) -> str:
        return f"http://127.0.0.1:{self.ports[port]}"

    def prometheus(self, path: str, **params: str):
        answer = httpx.get(f"{self.url(9090)}/api/v1/{path}", params=params, trust_env=False)
        return answer.raise_for_status().json()["data"]

    def query(self, expression: str) -> list[dict]:
        return self.prometheus("query", query=expression)["result"]

    def close(self) -> None:
        for name, process in self.processes.items():
            process.kill()
            print(f"--- {name}\n{process.output[-3000:]}")

    def _mount(self, name: str) -> None:
        for mount in self.services[name]["volumes"]:
            place = self.folder / name / mount["target"].lstrip("/")
            place.parent.mkdir(parents=True, exist_ok=True)
            if mount["type"] == "volume":
                (volume := self.folder / "volumes" / mount["source"]).mkdir(0o755, True, True)
                place.unlink(missing_ok=True)
                place.symlink_to(volume)
                continue
            source = Path(mount["source"])
            for file in source.iterdir() if source.is_dir() else [source]:
                copy = place / file.relative_to(source)
                copy.parent.mkdir(exist_ok=True)
                copy.write_text(self._localize(name, file.read_text()))

    def _localize(self, name: str, text: str) -> str:
        ports = "|".join(map(str, PORTS))
        text = re.sub(rf"0\.0\.0\.0|\b({'|'.join(self.services)})(?=:({ports}))", "127.0.0.1", text)
        text = re.sub(rf"\b({ports})\b", lambda port: str(self.ports[int(port[0])]), text)
        tops = "|".join(mount["target"].split("/")[1] for mount in self.services[name]["volumes"])
        text = re.sub(rf"(?<![\w./:])(?=/({tops})\b)", str(self.folder / name), text)
        return text.replace("_interval: 15s", "_interval: 1s")
