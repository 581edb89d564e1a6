"""Requests that a test sends byte by byte, as slow or stalled clients do."""

import socket
from http.client import HTTPResponse

import httpx

from tests.api.harness import bearer


class RawConnection(socket.socket):
    def __init__(self, api):
        super().__init__()
        self.settimeout(60)
        self.connect(("127.0.0.1", api.port))

    def answer(self) -> httpx.Response:
        with HTTPResponse(self) as response:
            response.begin()
            body = response.read()
        return httpx.Response(response.status, headers=response.getheaders(), content=body)

    def wait_until_dropped(self) -> None:
        assert self.recv(1) == b""


class RawUpload(RawConnection):
    """A form with one file. The headers go at once, and the body when `send` is called."""

    def __init__(self, api, path: str, audio: bytes, app: str = "alice"):
        super().__init__(api)
        request = httpx.Request("POST", api.url + path, files={"file": audio}, headers=bearer(app))
        self._unsent = request.read()
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        self.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode())

    def send(self, count: int | None = None) -> None:
        sent = self._unsent[:count]
        self._unsent = self._unsent[len(sent) :]
        self.sendall(sent)
