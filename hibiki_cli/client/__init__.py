"""Typed clients for the HTTP API: `Client`, and `AsyncClient` with the same methods.

with Client("http://127.0.0.1:8000", key="...") as client:
    job = client.wait(client.submit("talk.m4a").id)
    client.download(job.id, "talk.en.wav")
"""

from hibiki_api.schemas import Job, Reset, Words
from hibiki_api.schemas import JobProgress as Progress
from hibiki_cli.client.blocking import Client
from hibiki_cli.client.calls import AsyncClient, Event
from hibiki_cli.client.connection import DEFAULT_URL, ApiError

__all__ = [
    "DEFAULT_URL",
    "ApiError",
    "AsyncClient",
    "Client",
    "Event",
    "Job",
    "Progress",
    "Reset",
    "Words",
]
