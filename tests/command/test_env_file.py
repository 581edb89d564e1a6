"""`hibiki --env-file`, on files as people save them."""

import pytest

from tests.servers import HIBIKI

TEXT = "# Réglages\r\nHIBIKI_URL=nonsense\r\n"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8-sig", "not nonsense"), ("cp1252", "not UTF-8"), ("utf-16", "not UTF-8")],
)
def test_it_is_read_or_refused_in_one_line(spawn, tmp_path, encoding, message):
    (tmp_path / "my.env").write_bytes(TEXT.encode(encoding))
    run = spawn(HIBIKI, "--env-file", tmp_path / "my.env", "status")
    assert run.wait() == 1
    (line,) = run.output.splitlines()
    assert message in line
