"""The store's scripts exactly as release 0.1.0 shipped them, called as its processes call them."""

import json
import secrets
import tarfile

from tests.servers import ROOT

SCRIPTS = ROOT / "tests" / "data" / "scripts-0.1.0.tar.xz"
LIBRARIES = ("base", "workers", "queue", "jobs", "admission")
ROUTES = ["model=digits", "lang=de", "lang=es", "lang=fr", "lang=pt", "default"]


class OldRelease:
    def __init__(self, redis):
        self._redis = redis
        with tarfile.open(SCRIPTS) as archive:
            files = filter(tarfile.TarInfo.isfile, archive)
            self._sources = {file.name: archive.extractfile(file).read().decode() for file in files}

    def run(self, script, **args):
        libraries = "".join(self._sources[f"lib/{name}.lua"] for name in LIBRARIES)
        flags, body = self._sources[f"{script}.lua"].split("\n", 1)
        return self._redis.eval(f"{flags}\n{libraries}{body}", 0, json.dumps(args))[0]

    def claim_all(self) -> list[str]:
        """The ids of the jobs that an idle worker of that release takes."""
        worker = {"id": "old", "host": "old", "model": "digits", "routes": ROUTES}
        worker |= {"max_jobs": 100, "state": "ready"}
        info = json.dumps(worker | {"version": "0.1.0"})
        model = json.dumps({"name": "digits", "languages": ["de", "es", "fr", "pt"]})
        self.run("renew", worker=worker, info=info, model=model, lease=600, reports={})

        def claim():
            return self.run("claim", worker="old", token=secrets.token_hex(8), patience=0)

        return [json.loads(view[0])["id"] for view, _ in iter(claim, None)]

    def sweep_away(self, worker_id: str) -> None:
        """Sweep as if that worker's lease had run out."""
        self._redis.hset("hibiki:sweeps", mapping={"last": 1e12, "unbroken_since": 0})
        self._redis.zadd("hibiki:leases", {worker_id: 0})
        self.run("sweep", lease=15, listed_seconds=3600, rewrite_seconds=3600, limit=100)
