"""A web server on loopback that recordings are downloaded from."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@dataclass
class Answer:
    status: int = 200
    # Bytes, or chunks that are sent as they come, with no length declared.
    body: bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)


class Origin(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _OriginHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {}
        # The path with its query, and the headers, of each request so far.
        self.requests = []

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def serve(self, path, *answers):
        """Gives these answers in turn, and the last from then on. Returns the URL."""
        self.answers[path] = list(answers)
        return self.url + path


class _OriginHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        answers = self.server.answers.get(self.path.partition("?")[0], [Answer(404)])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        whole = isinstance(answer.body, bytes)
        self.send_response(answer.status)
        length = {"Content-Length": len(answer.body)} if whole else {}
        for name, value in (length | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.writelines([answer.body] if whole else answer.body)

    def log_message(self, *_):
        pass
