"""What the page shows of a job: its further outputs, its channels, and the way to try it again."""

import re

import pytest
from playwright.sync_api import expect

from hibiki_common.words import Word
from tests.api.harness import silent_wav
from tests.media import film
from tests.page.site import choose_files, download, press, sign_in
from tests.servers import CLIPS

# The English audio trails the picture by a second.
WORDS = [
    Word(text, at + 1, at + 1.5, source_start=at, source_end=at + 0.5)
    for at, text in enumerate(["three", "one"])
]


@pytest.fixture(scope="module")
def video(tmp_path_factory) -> bytes:
    return film(CLIPS / "fr.flac", tmp_path_factory.mktemp("video") / "talk.webm").read_bytes()


def test_the_dubbed_video_plays_with_its_words(page, site, video):
    sign_in(page)
    page.get_by_label("MP3").check()
    page.get_by_label("Dubbed video").check()
    page.set_input_files("#files", {"name": "talk.webm", "mimeType": "video/webm", "buffer": video})
    assert set(site.worker.claim().job.options.outputs) == {"mp3", "video"}
    site.worker.say("three one")
    expect(page.locator("#words p")).to_have_text("three one")
    site.worker.finish(
        "three one", silent_wav(3), words=WORDS, files={"mp3": b"ID3", "webm": video}
    )

    expect(page.locator("video")).to_have_js_property("videoWidth", 64)
    page.evaluate("player.currentTime = 1.25")
    expect(page.locator(".spoken")).to_have_text("one")
    page.get_by_text("three", exact=True).click()
    page.wait_for_function("() => player.played.length && player.played.start(0) < 0.5")
    assert download(page, "MP3").suggested_filename == "talk.en.mp3"
    assert download(page, "Dubbed video").path().read_bytes() == video

    choose_files(page, "no picture.flac")
    assert site.worker.claim().job.options.outputs == ("mp3",)


def test_a_video_that_the_browser_cannot_play_gives_way_to_the_audio(page, site):
    job = site.api.submit()
    site.worker.translate("three one", silent_wav(3), words=WORDS, files={"mkv": b"no codec"})
    sign_in(page, job)
    expect(page.locator("audio")).to_have_js_property("duration", 3)
    expect(page.locator("#notes")).to_contain_text("cannot play the video")


def test_each_channel_has_its_own_passages(page, site):
    sign_in(page)
    page.get_by_label("Channels").select_option("separate")
    choose_files(page, "call.flac")
    assert site.worker.claim().job.options.channels == "separate"
    texts = ["three", "nine", "one", "eight"]
    words = [Word(text, at / 2, at / 2 + 0.9, channel=at % 2) for at, text in enumerate(texts)]
    site.worker.finish(" ".join(texts), silent_wav(3), words=words)

    expect(page.locator("#words p")).to_have_text(["Channel 1three one", "Channel 2nine eight"])
    expect(page.locator("audio")).to_have_js_property("duration", 3)
    page.evaluate("player.currentTime = 1.25")
    expect(page.locator(".spoken")).to_have_text(["one", "nine"])


@pytest.mark.parametrize(("app", "may_delete"), [("alice", 1), ("ops", 0)])
def test_a_failed_job_is_tried_again(page, site, app, may_delete):
    job = site.api.submit()
    site.worker.claim()
    site.worker.fail("translation_failed", "Nothing usable.")
    sign_in(page, job, app)
    expect(page.locator("#notes")).to_contain_text("Nothing usable.")
    expect(page.get_by_role("button", name="Delete")).to_have_count(may_delete)

    press(page, "Retry")
    expect(page.locator("#status")).to_have_text(re.compile("queued"))
    assert [each["retry_of"] for each in site.api.jobs()] == [job["id"], None]
