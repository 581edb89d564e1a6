"""Both packages, installed from a git URL into new environments."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.engine.references import TEXTS
from tests.servers import CLIPS, ROOT

UV = shutil.which("uv", path=f"{os.environ['PATH']}:{ROOT}/.tools/uv/bin")
pytestmark = pytest.mark.skipif(not (UV and (ROOT / ".git").exists()), reason="needs uv and git")

APP = """
import asyncio, sys
import api, worker
from hibiki_api.schemas import Job
from hibiki_cli.client import AsyncClient, Client

url, clip = sys.argv[1:]
with Client(url) as client, open(clip, "rb") as file:
    job = client.wait(client.submit(file).id)
    client.download(job.id, "english.wav")

async def follow():
    async with AsyncClient(url) as client:
        return [event async for event in client.events(job.id)][-1]

assert isinstance(job, Job) and asyncio.run(follow()).output == job.output
print(api.OWNER, worker.OWNER, job.output.text)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    """The URL of a repository whose one commit is this checkout as it stands."""
    folder = tmp_path / "repository"
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}"]
    run("git", "init", "--quiet", "--bare", folder)
    run(*git, "add", "--all", cwd=ROOT)
    settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"]
    run(*git, *(word for each in settings for word in ("-c", each)), "commit", "--quiet", "-m", "-")
    return f"git+{folder.as_uri()}"


def install(environment, *requirement):
    run(UV, "venv", "--quiet", "--python", sys.executable, environment)
    pinned = ["--constraints", ROOT / "constraints.txt"]
    run(UV, "pip", "install", "--quiet", "--python", environment, *pinned, *requirement)
    return next(environment.glob("lib/*/site-packages"))


def test_the_service_translates_for_a_client_that_is_alone_in_an_app(repository, serving, tmp_path):
    everything = install(tmp_path / "server", repository)
    alone = install(tmp_path / "venv", "--compile-bytecode", f"{repository}#subdirectory=client")
    app = tmp_path / "app"
    (app / "api").mkdir(parents=True)
    for own in ("api/__init__.py", "worker.py"):
        (app / own).write_text("OWNER = 'app'")

    safely = {"PYTHONSAFEPATH": "1"}  # or `serve` would run this checkout's code
    with serving([tmp_path / "server/bin/hibiki"], "digits", safely) as (_, url):
        printed = run(tmp_path / "venv/bin/python", "-c", APP, url, CLIPS / "fr.flac", cwd=app)

    assert printed == f"app app {TEXTS['fr']}\n"
    assert (app / "english.wav").read_bytes().startswith(b"RIFF")
    assert sum(path.stat().st_size for path in alone.rglob("*")) < 25e6
    for packages in (everything, alone):
        installed = next(packages.glob("hibiki_*.dist-info/RECORD")).read_text().splitlines()
        assert [line for line in installed if not line.startswith(("hibiki_", "../"))] == []
