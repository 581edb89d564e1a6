"""Redis as hosts provide it: a primary and a replica, behind one name."""

import tempfile
from pathlib import Path

import pytest

from tests.servers import RedisServer, wait_for


class RedisPair:
    """A link to the primary's socket stands in for the DNS record."""

    def __init__(self, folder: Path, sockets: Path):
        options = ("--repl-diskless-sync-delay", "0", "--unixsocket")
        self.old, self.new = (
            RedisServer(folder / name, *options, sockets / name) for name in ("old", "new")
        )
        self.new.client.replicaof("127.0.0.1", self.old.port)
        self._name = sockets / "name"
        self._name.symlink_to("old")
        self.url = f"unix://{self._name}?db=1&health_check_interval=30"

    def demote(self) -> None:
        """Once the replica has caught up, the primary follows it, but is cut off from it."""
        written = max(self.old.client.info("replication")["master_repl_offset"], 1)
        wait_for(lambda: self.new.client.info("replication")["master_repl_offset"] >= written)
        self.old.client.config_set("masterauth", "wrong")
        self.old.client.replicaof("127.0.0.1", self.new.port)

    def promote(self) -> None:
        self.new.client.replicaof("no", "one")
        self._name.unlink()
        self._name.symlink_to("new")


@pytest.fixture
def redis_pair(tmp_path):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets:
        pair = RedisPair(tmp_path, Path(sockets))
        yield pair
        pair.old.kill()
        pair.new.kill()
