"""The last release, out of git's history, for tests of what it stored and how it behaves."""

import io
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.servers import ROOT

COMMIT = "a15cbef"


@dataclass(frozen=True)
class Release:
    """`spawn(*release.command, "serve", env=release.env)` runs its `hibiki serve`."""

    tree: Path
    command = (sys.executable, "-m", "hibiki_cli")

    @property
    def env(self) -> dict[str, str]:
        # Without a safe path, the current folder's code would be found first.
        return {"PYTHONPATH": str(self.tree), "PYTHONSAFEPATH": "1"}


def unpack_release(folder: Path) -> Release | None:
    """Puts the release's files in `folder`. None if this checkout's history does not reach it."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    release = Release(folder)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(release.tree, filter="data")
    where = [sys.executable, "-c", "import hibiki_cli; print(hibiki_cli.__file__)"]
    found = subprocess.check_output(where, cwd=ROOT, env=release.env, text=True)
    assert found.startswith(str(release.tree))
    return release


@pytest.fixture(scope="session")
def released(tmp_path_factory) -> Release:
    release = unpack_release(tmp_path_factory.mktemp("released"))
    return release or pytest.skip(f"this checkout's history does not reach {COMMIT}")
