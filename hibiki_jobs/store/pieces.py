"""The pieces of long jobs: those that are stored, and those that are shared with other workers."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hibiki_jobs.settings import Settings
from hibiki_jobs.store.connection import Connection
from hibiki_jobs.store.fleet import Claim, Release


@dataclass(frozen=True)
class PieceClaim:
    worker_id: str
    token: str
    job_id: str
    name: str
    source_key: str


class PieceNews(NamedTuple):
    # The keys of finished pieces, by name.
    stored: dict[str, str]
    # The pieces that are on offer, or that a worker is translating.
    shared: set[str]
    # How many more the job's worker should offer.
    wanted: int


class HelperNews(NamedTuple):
    # The tokens of the pieces that are no longer this worker's.
    lost: set[str]
    has_offers: bool
    others_have_idle_rows: bool


class PieceStore:
    """Every key given here must be reserved in the ledger. All are discarded when the job ends."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._run = connection.run
        self._patience = settings.renewal_seconds

    def keep(self, job_id: str, token: str, name: str, key: str) -> bool:
        """Record a finished piece, by its own claim's token or its job's. Safe to repeat.

        If that claim is lost, discard the key and say False.
        """
        return bool(self._run("keep_piece", id=job_id, token=token, name=name, key=key))

    def offer(self, claim: Claim, name: str, source_key: str, *, standby: bool = False) -> None:
        """Let any idle worker of the same model translate a piece. Safe to repeat.

        One on `standby` is offered only if the job is claimed again before the piece is stored.
        """
        piece = {"name": name, "key": source_key, "standby": standby}
        self._run("offer_piece", id=claim.job.id, token=claim.token, **piece)

    def news(self, claim: Claim, names: Collection[str] | None = None) -> PieceNews:
        """Read where a job's pieces stand. With `names`, only those are looked for in storage."""
        wanted_names = None if names is None else list(names)
        stored, shared, wanted = self._run("piece_news", id=claim.job.id, names=wanted_names)
        return PieceNews(dict(stored), set(shared), wanted)

    def forget(self, claim: Claim, name: str | None = None) -> None:
        """Discard one of a job's stored pieces, or all of them."""
        self._run("forget_piece", id=claim.job.id, token=claim.token, name=name)

    def renew(self, worker_id: str, idle_rows: int, tokens: Sequence[str]) -> HelperNews:
        """Say how many rows a worker has idle, and which pieces it is translating.

        A piece that is missing from `tokens` goes back on offer, as in `FleetStore.renew`.
        """
        lost, *flags = self._run(
            "renew_pieces", worker=worker_id, idle_rows=idle_rows, tokens=tokens
        )
        return HelperNews(set(lost), *map(bool, flags))

    def claim(self, worker_id: str, idle_rows: int, max_rows: int) -> PieceClaim | None:
        """Take an offered piece: any, if the worker has idle rows, or else one of its own jobs'."""
        token = secrets.token_hex(8)
        claimed = self._run(
            "claim_piece",
            worker=worker_id,
            token=token,
            idle_rows=idle_rows,
            max_rows=max_rows,
            patience=self._patience,
        )
        return PieceClaim(worker_id, token, *claimed) if claimed else None

    def release(self, claim: PieceClaim, reason: Release) -> None:
        """Put a piece back on offer."""
        self._run("release_piece", worker=claim.worker_id, token=claim.token, reason=reason)
