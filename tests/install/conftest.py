import signal
from contextlib import contextmanager

import pytest

from tests.servers import free_port, wait_for


@pytest.fixture
def serving(spawn, tmp_path):
    """Runs some `hibiki`'s `serve` on this test's data folder, and gives its process and URL."""

    @contextmanager
    def serve(hibiki, model, env=None):
        port = free_port()
        flags = ["--model", model, "--port", port, "--data-dir", tmp_path / "data"]
        process = spawn(*hibiki, "serve", *flags, env={"HIBIKI_GREEDY": "1"} | (env or {}))
        try:
            wait_for(lambda: "Ready at" in process.output or not process.running, 240)
            assert process.running, process.output
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.send(signal.SIGTERM)
            process.wait()

    return serve
