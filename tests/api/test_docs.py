import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hibiki_api import schemas
from hibiki_api.http.problems import CODES
from hibiki_api.settings import ApiSettings
from hibiki_jobs.settings import Settings
from tests.servers import CLIPS, HIBIKI, ROOT

MANUAL = (ROOT / "docs" / "api.md").read_text()


@pytest.mark.skipif(not shutil.which("jq"), reason="the examples need jq")
def test_every_example_prints_what_its_comments_say(service, tmp_path):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    assert {language for language, _ in blocks} == {"sh", "python"}
    # The shell examples build on one another. Each Python example stands alone.
    session = "".join(code for language, code in blocks if language == "sh")
    commands = [["bash", "-euo", "pipefail", "-c", session]]
    commands += [[sys.executable, "-c", code] for language, code in blocks if language == "python"]
    shutil.copy(CLIPS / "fr.flac", tmp_path)
    env = {
        "PATH": f"{HIBIKI.parent}:{os.environ['PATH']}",
        "HIBIKI_URL": service.url,
        "HIBIKI_API_KEY": "bare-secret",
    }

    def run(command: list[str]) -> subprocess.CompletedProcess:
        options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
        return subprocess.run(command, timeout=280, **options)

    with ThreadPoolExecutor() as pool:
        for ran in pool.map(run, commands):
            assert ran.returncode == 0, ran.stdout + ran.stderr
            assert ran.stdout.splitlines() == re.findall(r"^# (.*)", ran.args[-1], re.MULTILINE)
    for saved in ("fr.en.wav", "fr.en.vtt", "english/fr.en.wav", "english/fr.en.srt"):
        assert (tmp_path / saved).stat().st_size


def test_every_code_field_and_setting_is_documented():
    rows = re.findall(r"^\| (\d{3}) \| `(\w+)`", MANUAL, re.MULTILINE)
    assert {code: int(status) for status, code in rows} == {c: s for c, (s, _) in CODES.items()}
    own_settings = ApiSettings.model_fields.keys() - Settings.model_fields.keys()
    names = [*schemas.Job.model_fields, *(f"HIBIKI_{name.upper()}" for name in own_settings)]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []
