"""Who runs, and who takes each step."""

import numpy as np

from hibiki_infer.engine.messages import Feed, Request
from hibiki_infer.engine.pacer import STALLED_SECONDS, TURN_SECONDS, Pacer
from hibiki_infer.engine.plan import Plan
from hibiki_infer.engine.row import Row
from hibiki_infer.engine.scheduler import Scheduler
from hibiki_infer.frames import FRAME_SAMPLES
from hibiki_lab.bench.random_model import ZERO_3B
from tests.engine.rows import GREEDY


def file(owner=None, frames=1):
    return Request(np.zeros(frames * FRAME_SAMPLES, np.float32), GREEDY, None, owner)


def live(frames=1):
    return Request(Feed(frames), GREEDY, None)


def frames_of(request):
    return request.samples.most_frames if request.is_live else len(request.samples) // FRAME_SAMPLES


def admit(scheduler, *requests):
    for request in requests:
        scheduler.add(request)
    return scheduler.schedule()[1]


def test_the_next_free_row_goes_to_whoever_holds_the_fewest():
    scheduler, canceled = Scheduler(7), file("canceled")
    canceled.canceled.set()
    admit(scheduler, *(file("long") for _ in range(4)))
    waiting = [*(file("long") for _ in range(3)), file("short"), canceled, file("later")]
    assert [each.owner for each in admit(scheduler, *waiting)] == ["short", "later", "long"]
    assert scheduler.waiting == 2


def test_a_clip_gets_the_first_row_that_as_many_long_files_give_up():
    scheduler = Scheduler(3)
    running = admit(scheduler, *(file(owner) for owner in "abc" * 5))
    assert admit(scheduler, clip := file("clip")) == []
    scheduler.finish(running[1])
    assert admit(scheduler) == [clip]


def test_a_stream_of_clips_does_not_starve_a_long_file():
    scheduler, order = Scheduler(1), []
    [running] = admit(scheduler, file("long"), file("long"))
    for number in range(3):
        scheduler.add(file(number))
        scheduler.finish(running)
        [running] = admit(scheduler)
        order.append(running.owner)
    assert order == [0, "long", 1]


def test_rows_are_admitted_by_the_pages_that_each_can_need():
    scheduler = Scheduler(10, pages=10, pages_needed=frames_of)
    requests = [file(owner, frames) for owner, frames in enumerate([2, 2, 2, 2, 5, 1])]
    assert admit(scheduler, *requests) == requests[:4]
    for request in requests[:2]:
        scheduler.finish(request)
    assert admit(scheduler) == requests[4:]


def test_a_live_piece_preempts_the_newest_files_which_then_come_back_first():
    scheduler = Scheduler(3, pages=9, pages_needed=frames_of)
    _, second, third = admit(scheduler, *(file(owner, 3) for owner in "abcd"))
    scheduler.add(speaker := live(4))
    assert scheduler.schedule() == ([third, second], [speaker])
    scheduler.finish(speaker)
    assert admit(scheduler) == [second, third]


def row(request, frames_heard=50):
    return Row(request, ZERO_3B, np.zeros((frames_heard, 16), np.int32))


def paced(step_seconds, rows, turns=20):
    """The last few steps, where a step of n rows takes `step_seconds(n)`."""
    pacer, steps = Pacer(Plan("metal", 32, pages=0)), []
    for turn in range(turns):
        now = 1 + turn / 100
        steps.append(pacer.choose(rows, now))
        pacer.observe(len(steps[-1]), step_seconds(len(steps[-1])), now)
    return pacer, steps[-5:]


def test_files_sit_out_in_turns_as_far_as_a_live_row_needs():
    speaker, files = row(live(100)), [row(file(frames=100)) for _ in range(20)]
    _, steps = paced(lambda rows: TURN_SECONDS * (0.4 + rows / 20), [*files, speaker])
    assert [(step[0], len(step)) for step in steps] == [(speaker, 8)] * 5
    assert {each for step in steps for each in step} == {speaker, *files}

    _, steps = paced(lambda _: TURN_SECONDS / 4, [*files, speaker])
    assert len(steps[-1]) == 21


def test_a_stalled_speaker_holds_up_nobody():
    stalled, speaker = row(live(100)), row(live(100))
    files = [row(file(frames=100)) for _ in range(20)]
    pacer, _ = paced(lambda _: 2 * TURN_SECONDS, [*files, stalled, speaker])
    stalled.position = stalled.steps_fed
    assert pacer.choose([*files, stalled, speaker], now=2) == [speaker]
    assert set(pacer.choose([*files, stalled], now=2 + STALLED_SECONDS)) == set(files)
