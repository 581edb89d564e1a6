"""The LaunchDaemon: its files, and the commands that put them in place.

Only those commands run under sudo. Python as root would leave root's files in the user's install.
"""

import math
import plistlib
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from hibiki_cli.errors import UsageError

LABEL = "hibiki.worker"
TARGET = f"system/{LABEL}"
PLIST = Path(f"/Library/LaunchDaemons/{LABEL}.plist")
SETTINGS = Path("/etc/hibiki/worker.env")
ROTATION = Path("/etc/newsyslog.d/hibiki.conf")
LOGS = Path("/Library/Logs/Hibiki")

# -P keeps a folder named `api` or `worker` in the current one from being imported.
HIBIKI = (sys.executable, "-P", "-m", "hibiki_cli")
# After the drain, the worker still has to hand its jobs back, perhaps to a slow Redis.
EXIT_MARGIN_SECONDS = 30
POLL_SECONDS = 0.5
# macOS's EINPROGRESS, with which launchctl may exit while the worker drains.
IN_PROGRESS = 36


def plist(user: str, drain_seconds: float) -> str:
    # caffeinate becomes the command that it is given, so launchd's signals reach the worker.
    awake = ["/usr/bin/caffeinate", "-i", "-s"]
    daemon = {
        "Label": LABEL,
        "ProgramArguments": [*awake, *HIBIKI, "--env-file", str(SETTINGS), "worker"],
        "UserName": user,
        # Any other class has its CPU and I/O throttled.
        "ProcessType": "Interactive",
        "KeepAlive": True,
        "ExitTimeOut": math.ceil(drain_seconds) + EXIT_MARGIN_SECONDS,
        # Each job holds files and sockets, and the default is 256.
        "SoftResourceLimits": {"NumberOfFiles": 10_240},
        # The worker rotates its own log, since launchd reopens this other one only at a start.
        "EnvironmentVariables": {"HIBIKI_LOG_FILE": str(LOGS / "worker.log")},
        "StandardErrorPath": str(LOGS / "stderr.log"),
    }
    return plistlib.dumps(daemon, sort_keys=False).decode()


def require_launchd() -> None:
    if not shutil.which("launchctl"):
        raise UsageError(
            "`hibiki service` needs macOS. `install --print` shows the plist anywhere, "
            "and docker/ has a worker image for Linux."
        )


def install(user: str, variables: Mapping[str, str], drain_seconds: float) -> None:
    """Write the files and then restart the daemon, so a failure leaves the old one running."""
    _sudo("install", "-d", "-m", "755", SETTINGS.parent)
    _sudo("install", "-d", "-o", user, "-m", "755", LOGS)
    _put(SETTINGS, _env_file(variables), user, "600")
    # Three archives of 1,000 KB. N: there is no process to signal.
    _put(ROTATION, f"{LOGS / 'stderr.log'} {user}: 644 3 1000 * N\n", "root", "644")
    _put(PLIST, plist(user, drain_seconds), "root", "644")
    _stop()
    _sudo("launchctl", "enable", TARGET)
    _sudo("launchctl", "bootstrap", "system", PLIST)


def uninstall() -> None:
    _stop()
    _sudo("rm", "-f", PLIST, SETTINGS, ROTATION)


def describe() -> dict[str, str] | None:
    """What launchd says of the daemon, or None if it is not loaded."""
    shown = subprocess.run(["launchctl", "print", TARGET], capture_output=True, text=True)
    if shown.returncode:
        return None
    return dict(re.findall(r"^\t(state|pid|runs|last exit code) = (.*)$", shown.stdout, re.M))


def _stop() -> None:
    """Stop the daemon and wait for its drain, during which `bootstrap` would fail."""
    if describe() is None:
        return
    print("Waiting for the worker to finish or hand back its jobs...", flush=True)
    _sudo("launchctl", "bootout", TARGET, also_fine=IN_PROGRESS)
    while describe() is not None:  # launchd kills it at the exit timeout.
        time.sleep(POLL_SECONDS)


def _env_file(variables: Mapping[str, str]) -> str:
    escapes = str.maketrans({"\\": r"\\", "'": r"\'"})
    return "".join(f"{name}='{value.translate(escapes)}'\n" for name, value in variables.items())


def _put(path: Path, text: str, owner: str, mode: str) -> None:
    with NamedTemporaryFile("w", encoding="utf-8") as draft:
        draft.write(text)
        draft.flush()
        _sudo("install", "-o", owner, "-m", mode, draft.name, path)


def _sudo(*words: str | Path, also_fine: int = 0) -> None:
    if subprocess.call(["sudo", *words]) not in (0, also_fine):
        raise UsageError(f"This failed: sudo {' '.join(map(str, words))}")
