import json
import shutil

import pytest

from tests.engine.references import DATA, TEXTS


@pytest.fixture
def write_pairs(tmp_path):
    """Rows over the test clips. Any speech will do as a target."""
    for name in ("es", "pt"):
        shutil.copy(DATA / f"clips/{name}.flac", tmp_path)

    def write(*changes, name="pairs.jsonl"):
        row = {"source": "pt.flac", "target": "es.flac", "text": TEXTS["es"]}
        (tmp_path / name).write_text("\n".join(json.dumps(row | each) for each in changes))
        return tmp_path / name

    return write
