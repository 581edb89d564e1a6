"""Adds and revokes keys while the API runs, as its `--env-file` changes."""

import asyncio
import logging
import signal
from threading import current_thread, main_thread

from hibiki_api.auth.keys import Keyring
from hibiki_api.settings import ApiSettings
from hibiki_api.waiting import until

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1


async def keep_keys_current(keyring: Keyring, settings: ApiSettings) -> None:
    """Reads the keys again on SIGHUP, and by itself once a changed file has settled."""
    hangup = asyncio.Event()
    if current_thread() is main_thread():
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)

    applied: Keyring | str = keyring
    earlier = applied
    while True:
        await until(hangup, _CHECK_SECONDS)
        asked = hangup.is_set()
        hangup.clear()
        latest = await asyncio.to_thread(_read, settings) if asked or settings.env_file else earlier
        # The same thing must be read twice, so that a half-saved file locks nobody out.
        if asked or (latest == earlier and latest != applied):
            _apply(latest, keyring, settings)
            applied = latest
        earlier = latest


def _read(settings: ApiSettings) -> Keyring | str:
    """The keys as they now stand, or what is wrong with them."""
    try:
        return settings.keyring()
    except (OSError, ValueError) as error:
        return str(error)


def _apply(latest: Keyring | str, keyring: Keyring, settings: ApiSettings) -> None:
    if isinstance(latest, str):
        log.error("keeping the keys as they were: %s", latest)
    elif settings.env_file is None:
        log.warning("no keys to read again: only those in an --env-file can change")
    else:
        added, revoked = keyring.replace_with(latest)
        log.info("read the keys again: %d added, %d revoked", added, revoked)
        if settings.api_keys or settings.operator_keys:
            log.warning("keys that are set in the environment still win over the file's")
