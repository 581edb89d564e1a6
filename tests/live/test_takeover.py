"""A session outlives its worker, and Redis."""

import signal

import numpy as np
import pytest
from websockets import ConnectionClosedError

from tests.api.harness import bearer
from tests.library.stand_in import LAG_FRAMES, say, silence
from tests.live.service import Speaker
from tests.servers import wait_for


def speak_into_a_piece(speaker):
    """Leaves the worker having said 1 and 2, with 3 heard and not yet said."""
    speech = [say([1, 2]), silence(LAG_FRAMES), say([3])]
    speaker.say(np.concatenate(speech))
    while len(speaker.audio) < 2 * sum(map(len, speech)):
        speaker.receive()


def test_a_killed_workers_session_goes_on_and_is_told_of_the_gap_if_there_is_one(start_service):
    service = start_service()
    service.start_workers(3)
    with Speaker(service.api) as speaker:
        speak_into_a_piece(speaker)
        service.host().kill()
        speaker.say(np.concatenate([say([4, 5]), silence(100)]))
        while len(speaker.audio) < (32 + 112) * 3840:
            speaker.receive()

        # In silence, nothing is lost with it.
        service.host().kill()
        speaker.say(say([6]))

        assert speaker.finish() == [1, 2, 4, 5, 6]
    (gap,) = speaker.warnings
    assert (gap["code"], gap["start"], gap["end"]) == ("gap", 0, 2.56)


def test_a_worker_that_goes_quiet_is_left_and_then_frees_the_sessions_place(start_service):
    service = start_service()
    service.start_workers(2)
    with Speaker(service.start_api(live_timeout_seconds=2)) as speaker:
        speak_into_a_piece(speaker)
        with service.host().frozen():
            speaker.say(say([4, 5]))

            assert speaker.finish()[-2:] == [4, 5]
    assert speaker.warnings[0]["code"] == "gap"
    service.wait_until_idle()


@pytest.mark.parametrize("how", ["signal", "operator"])
def test_a_draining_worker_keeps_a_session_until_it_can_move_and_loses_no_word(start_service, how):
    service = start_service()
    (first,) = service.start_workers(drain_seconds=600)
    with Speaker(service.api) as speaker:
        speak_into_a_piece(speaker)
        if how == "signal":
            first.send(signal.SIGTERM)
        else:
            path = f"/v1/workers/{first.started['worker']}/drain"
            service.api.post(path, headers=bearer("ops")).raise_for_status()
        wait_for(lambda: service.listing(first)["state"] == "draining")
        with Speaker(service.api) as newcomer:
            assert newcomer.first["error"]["code"] == "no_capacity"
        speaker.say(say(range(4, 10)))
        speaker.until_word(6)

        (second,) = service.start_workers()
        wait_for(lambda: service.listing(second)["live_sessions"])
        speaker.say(say(range(10, 30)))
        if how == "signal":
            assert first.wait() == 0
        else:
            wait_for(lambda: not service.listing(first)["live_sessions"])
        speaker.say(say([30]))

        assert speaker.finish() == list(range(1, 31))
    assert speaker.warnings == []


def test_a_session_follows_a_failover_of_redis(start_service, redis_pair):
    service = start_service(redis_url=redis_pair.url, live_patience_seconds=90)
    service.start_workers()
    with Speaker(service.start_api(live_timeout_seconds=3)) as speaker:
        speak_into_a_piece(speaker)
        redis_pair.demote()
        assert speaker.until("session.warning")["warning"]["code"] == "gap"
        speaker.say(say([4, 5]))
        redis_pair.promote()
        speaker.say(say([6]))

        assert speaker.finish() == [1, 2, 4, 5, 6]


def test_a_session_rides_out_a_restart_of_redis_but_not_the_end_of_the_last_worker(start_service):
    service = start_service(live_patience_seconds=90)
    (worker,) = service.start_workers()
    with Speaker(service.api) as speaker:
        speak_into_a_piece(speaker)
        with service.redis.down():
            assert speaker.until("session.warning")["warning"]["code"] == "gap"
            speaker.say(say([4, 5]))
        speaker.say(say([6]))

        assert speaker.finish() == [1, 2, 4, 5, 6]
    service.wait_until_idle()

    with Speaker(service.start_api(live_patience_seconds=0.3)) as speaker:
        worker.kill()

        assert speaker.until("error")["error"]["code"] == "no_capacity"
        with pytest.raises(ConnectionClosedError, match="1013"):
            speaker.receive()
