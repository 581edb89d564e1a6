"""Celery runs the work, and says so."""

import json
from base64 import b64decode

from celery.events.state import State

from hibiki_jobs.celery_app import JOB_TASK
from tests.faults.launcher import HELD
from tests.servers import wait_for


class Monitor:
    """Follows the fleet's events into Celery's own model of it, as Flower does."""

    def __init__(self, redis):
        self._state = State()
        self._events = redis.pubsub(ignore_subscribe_messages=True)
        self._events.psubscribe("/0.celeryev/*")

    def tasks(self, job_id):
        while message := self._events.get_message():
            body = json.loads(b64decode(json.loads(message["data"])["body"]))
            for event in body if isinstance(body, list) else [body]:
                self._state.event(event | {"local_received": event["timestamp"]})
        return [(t.name, t.state) for t in self._state.tasks.values() if job_id in t.uuid]


def test_events_show_each_job_by_its_id(cluster):
    monitor = Monitor(cluster.redis.client)
    cluster.start_worker(max_audio_seconds=3)
    cluster.start_api()
    job, too_long = cluster.submit(temperature=HELD), cluster.submit("long")
    wait_for(lambda: monitor.tasks(job) == [(JOB_TASK, "STARTED")])
    cluster.gate.touch()
    wait_for(lambda: monitor.tasks(job) == [(JOB_TASK, "SUCCESS")])
    wait_for(lambda: monitor.tasks(too_long) == [(JOB_TASK, "FAILURE")])


def test_a_job_whose_message_is_lost_still_runs(cluster):
    cluster.configure(lease_seconds=2)
    worker = cluster.start_worker()
    cluster.start_api()
    cluster.wait_for_state(worker)
    # Messages are accepted, and never delivered.
    cluster.redis.client.execute_command("ACL SETUSER default -brpop")
    cluster.redis.client.client_kill_filter(_type="normal", skipme=True)

    job = wait_for(lambda: cluster.post().json().get("id"))
    assert cluster.wait(job, "succeeded")["attempts"] == 1
    assert "was lost" in worker.output
