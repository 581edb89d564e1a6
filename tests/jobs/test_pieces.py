"""Stored and shared pieces, as the store sees them."""

import pytest

from hibiki_jobs.store.pieces import PieceStore
from hibiki_jobs.sweeper import sweep_records
from tests.jobs.helpers import claim_all, register, submit, success
from tests.jobs.old_release import OldRelease


class Spread:
    """A job held by `lead`, with piece a stored, b with `helper`, and c on offer."""

    def __init__(self, store):
        self.store, self.pieces, self.keys = store, PieceStore(store.connection, store.settings), []
        self.job = submit(store, seconds=3600)
        self.lead = register(store, "lead")
        (self.claim,) = claim_all(store, self.lead)
        self.helper = register(store, "helper")
        assert self.pieces.keep(self.job.id, self.claim.token, "a", self.reserve())
        self.pieces.offer(self.claim, "b", self.reserve())
        self.piece = self.take("helper")
        self.pieces.offer(self.claim, "c", self.reserve())

    def reserve(self):
        self.keys.append(f"pieces/{len(self.keys)}")
        self.store.ledger.reserve(self.keys[-1:])
        return self.keys[-1]

    def take(self, worker_id, idle_rows=4):
        return self.pieces.claim(worker_id, idle_rows, 4)

    def garbage(self):
        return sorted(key for key in self.store.ledger.take_garbage(99, 60) if "pieces/" in key)


@pytest.fixture
def spread(store):
    return Spread(store)


def test_a_helpers_piece_is_stored_once_and_its_source_goes(spread):
    piece, key = spread.piece, spread.reserve()
    for _ in range(2):
        assert spread.pieces.keep(piece.job_id, piece.token, "b", key)

    news = spread.pieces.news(spread.claim)
    assert (news.stored, news.shared) == ({"a": "pieces/0", "b": key}, {"c"})
    assert spread.garbage() == [piece.source_key]


def test_as_many_pieces_are_wanted_as_others_have_idle_rows(spread):
    spread.pieces.renew("lead", 9, [])
    spread.pieces.renew("helper", 3, [spread.piece.token])
    assert spread.pieces.news(spread.claim).wanted == 2

    register(spread.store, "helper", state="draining")
    register(spread.store, "stranger", model="other")
    for worker_id, tokens in ("helper", [spread.piece.token]), ("stranger", []):
        spread.pieces.renew(worker_id, 3, tokens)
        assert spread.take(worker_id) is None
    assert spread.pieces.news(spread.claim).wanted < 0


@pytest.mark.parametrize("ending", ["finish", "cancel", "delete", "old cancel", "old delete"])
def test_pieces_go_when_the_job_ends(spread, store, redis_server, ending):
    match ending.split():
        case ["finish"]:
            store.fleet.finish(spread.claim, success(store, spread.claim))
        case [verb]:
            getattr(store, verb)("app", spread.job.id)
        case ["old", script]:
            OldRelease(redis_server.client).run(script, app="app", id=spread.job.id)
            sweep_records(store)

    assert spread.pieces.renew("helper", 0, [spread.piece.token]).lost == {spread.piece.token}
    assert not spread.pieces.keep(spread.job.id, spread.piece.token, "b", spread.reserve())
    assert spread.garbage() == spread.keys
    kinds = {key.split(":")[1] for key in redis_server.client.keys("hibiki:*")}
    assert not kinds & {"pieced", "stored", "shared", "offers", "sharing", "helping"}


@pytest.mark.parametrize("sweeper", ["new", "old"])
def test_a_dead_helpers_piece_goes_to_another(spread, store, redis_server, sweeper):
    if sweeper == "old":
        OldRelease(redis_server.client).sweep_away("helper")
        sweep_records(store)
    else:
        store.fleet.leave("helper", crashed=True)

    assert spread.take(register(store, "heir").id).name == "b"
    assert not spread.pieces.keep(spread.job.id, spread.piece.token, "b", spread.reserve())
    assert store.get("app", spread.job.id).deaths == 0


def test_a_piece_whose_claim_was_never_heard_of_goes_back_on_offer(spread):
    spread.pieces.renew("helper", 4, [])
    assert spread.take("helper").name == "b"


def test_a_piece_that_keeps_failing_is_left_to_its_own_worker_and_counts_against_the_job(spread):
    spread.pieces.release(spread.piece, "crashed")
    spread.pieces.release(spread.take("helper"), "crashed")
    assert [spread.take("helper").name, spread.take("helper")] == ["c", None]

    spread.pieces.release(spread.take("lead", idle_rows=0), "crashed")
    job = spread.store.get("app", spread.job.id)
    assert (job.status, job.deaths) == ("queued", 1)


def test_a_busy_worker_takes_its_own_offers_back_once_nobody_helps(spread, store, redis_server):
    redis_server.client.zadd(f"hibiki:offers:{spread.job.id}", {"c": 0})
    assert spread.take("lead", idle_rows=0) is None
    store.fleet.leave("helper")
    assert spread.take("lead", idle_rows=0).name == "c"


def test_pieces_outlive_their_worker_and_wait_for_one_that_can_use_them(
    spread, store, redis_server
):
    store.fleet.leave("lead", crashed=True)
    assert OldRelease(redis_server.client).claim_all() == []

    (claim,) = claim_all(store, register(store, "heir"))
    news = spread.pieces.news(claim)
    assert (set(news.stored), news.shared) == ({"a"}, {"b", "c"})
    assert not spread.pieces.keep(claim.job.id, spread.claim.token, "d", spread.reserve())


@pytest.mark.parametrize("sweeper", ["new", "old"])
def test_a_piece_on_standby_is_offered_only_if_its_worker_leaves_it_unfinished(
    spread, store, redis_server, sweeper
):
    for name in ("a", "finished", "unfinished"):
        spread.pieces.offer(spread.claim, name, spread.reserve(), standby=True)
    needless = spread.keys[-3:-1]
    assert spread.pieces.keep(spread.job.id, spread.claim.token, "finished", spread.reserve())
    assert spread.garbage() == needless
    assert [spread.take("helper").name, spread.take("helper")] == ["c", None]

    if sweeper == "old":
        OldRelease(redis_server.client).sweep_away("lead")
    else:
        store.fleet.leave("lead", crashed=True)
    assert claim_all(store, register(store, "heir"))
    assert [spread.take("helper").name, spread.take("helper")] == ["unfinished", None]


def test_another_model_starts_afresh(spread, store):
    store.fleet.leave("helper")
    store.fleet.leave("lead")
    (claim,) = claim_all(store, register(store, "heir", model="other"))
    assert (claim.has_pieces, spread.garbage()) == (False, spread.keys)
