"""Headless Chromium, which can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")

expect.set_options(timeout=60_000)


@contextmanager
def chromium(*flags: str):
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, offline, *flags])
