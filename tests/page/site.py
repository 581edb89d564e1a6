"""The service behind the page, and what a user does in every test."""

from pathlib import Path

from playwright.sync_api import Page, expect

from hibiki_api.settings import ApiSettings
from tests.api.harness import FRENCH, KEYS, Api, HandWorker, silent_wav
from tests.servers import RedisServer, free_port


class Site:
    """An API that can be stopped and started again on its port, and a worker driven by hand."""

    def __init__(self, folder: Path):
        self._redis, self._port = RedisServer(folder / "redis"), free_port()
        storage_url = (folder / "storage").as_uri()
        self._defaults = {"redis_url": self._redis.url, "storage_url": storage_url, **KEYS}
        self.start()
        self.worker = HandWorker(self.api.settings)

    def start(self, **settings) -> None:
        self.api = Api(ApiSettings(**self._defaults | settings), self._port)
        self._as_new = not settings

    def stop(self) -> None:
        self._as_new = False
        self.api.close()
        self.api.stop()

    def restart(self, **settings) -> None:
        self.stop()
        self.start(**settings)

    def translated(self, name="fr.flac", text="three one four", seconds=3, **fields) -> dict:
        job = self.api.submit(FRENCH, name, **fields)
        self.worker.translate(text, silent_wav(seconds))
        return job

    def reset(self) -> None:
        if not self._as_new:
            self.restart()
        for app in ("alice", "bob", "local"):
            for job in self.worker.store.page(app, limit=200).jobs:
                self.worker.store.delete(app, job.id)

    def close(self) -> None:
        self.stop()
        self.worker.store.close()
        self._redis.kill()


def enter_key(page: Page, key: str) -> None:
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").press("Enter")


def sign_in(page: Page, job: dict | None = None, app: str = "alice") -> None:
    """Opens the page, with the job's card if one is given."""
    page.goto(f"/#{job['id']}" if job else "/")
    enter_key(page, f"{app}-secret")
    expect(page.locator("#job" if job else "#drop")).to_be_visible()


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def choose_files(page: Page, *names: str, content: bytes = FRENCH) -> None:
    files = [{"name": name, "mimeType": "audio/flac", "buffer": content} for name in names]
    page.set_input_files("#files", files)


def hold_uploads(page: Page) -> list:
    """Uploads stall, as on a slow network, until the test lets the routes in this list go on."""
    held = []
    page.route("**/v1/jobs", lambda route: held.append(route))
    return held


def download(page: Page, title: str):
    with page.expect_download() as started:
        page.get_by_role("link", name=title, exact=True).click()
    return started.value
