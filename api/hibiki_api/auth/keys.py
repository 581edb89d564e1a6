"""Who is calling: bearer keys, or this machine alone when there are none."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

LOCAL_APP = "local"

_ENTRY = re.compile(r"(?:(?P<name>[\w.-]{1,64}):)?(?P<secret>(?(name)[!-~]+|[!-9;-~]+))", re.ASCII)


@dataclass(frozen=True)
class Caller:
    app: str
    operator: bool


class Keyring:
    """Finds the caller for a key. It holds digests, so its timing says nothing about a key."""

    def __init__(self, app_keys: str, operator_keys: str) -> None:
        self._callers: dict[str, Caller] = {}
        self._add("HIBIKI_API_KEYS", app_keys, operator=False)
        self._add("HIBIKI_OPERATOR_KEYS", operator_keys, operator=True)
        # Whether callers need no key. Revoking the last one does not bring that back.
        self.empty = not self._callers

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyring) and self._callers == other._callers

    def replace_with(self, other: Self) -> tuple[int, int]:
        """Takes the other's keys. Returns how many were added, and how many revoked."""
        before, self._callers = self._callers.keys(), other._callers
        self.empty = self.empty and other.empty
        return len(self._callers.keys() - before), len(before - self._callers.keys())

    def identify(self, secret: str | None) -> Caller | None:
        if self.empty:
            return Caller(LOCAL_APP, operator=True)
        return self._callers.get(_digest(secret)) if secret else None

    def _add(self, variable: str, entries: str, *, operator: bool) -> None:
        for number, entry in enumerate(filter(None, map(str.strip, entries.split(","))), 1):
            match = _ENTRY.fullmatch(entry)
            if match is None:
                raise ValueError(
                    f"key {number} of {variable} must be `secret` or `name:secret`, "
                    "in ASCII with no spaces"
                )
            digest = _digest(match["secret"])
            if digest in self._callers:
                raise ValueError(f"key {number} of {variable} repeats another key's secret")
            self._callers[digest] = Caller(match["name"] or f"key-{digest[:12]}", operator)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
