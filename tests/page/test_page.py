"""Drives the page in headless Chromium."""

import json
import re

from playwright.sync_api import expect

from tests.api.harness import FRENCH, INPUTS, silent_wav
from tests.page.site import choose_files, download, enter_key, hold_uploads, press, sign_in
from tests.servers import CLIPS

MARKUP = "<img/src=x/onerror=document.title=1>"
WORDS = "#words p"
NAMES = "#jobs .name"


def drop(page, name: str, content: bytes) -> None:
    files = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [name, list(content)],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})


def test_drop_watch_play_and_download(page, site):
    site.restart(api_keys="", operator_keys="")
    page.goto("/")
    page.get_by_label("Language").select_option(label="French")
    drop(page, "réunion.flac", FRENCH)
    expect(page.locator("#status")).to_have_text("queued, number 1")
    expect(page.get_by_role("button", name="Sign out")).to_be_hidden()

    assert site.worker.claim().job.options.source_lang == "fr"
    site.worker.say("nine nine", progress=0.4)
    expect(page.locator("#status")).to_have_text("processing 40%")
    expect(page.locator(WORDS)).to_have_text("nine nine")
    site.worker.finish("three one four", silent_wav(3))
    expect(page.locator(WORDS)).to_have_text("three one four")
    expect(page.locator("#jobs li")).to_have_text([re.compile("réunion.flac.*succeeded")])

    page.get_by_text("one", exact=True).click()
    page.wait_for_function("() => player.currentTime > 1")
    page.evaluate("player.pause(); player.currentTime = 2.25")
    expect(page.locator(".spoken")).to_have_text("four")

    subtitles = download(page, "SRT")
    assert subtitles.suggested_filename == "réunion.en.srt"
    assert "three one four" in subtitles.path().read_text()

    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.get_by_text("No jobs yet.")).to_be_visible()
    expect(page.locator("#job")).to_be_hidden()
    assert not site.api.jobs()


def test_the_player_gets_a_new_link_when_its_own_is_refused(page, site):
    sign_in(page, site.translated(seconds=1))
    page.evaluate("player.src += 'spoiled'")
    expect(page.locator("#player")).to_have_js_property("duration", 1)


def test_refusals_and_text_that_looks_like_markup(page, site):
    site.translated(MARKUP, MARKUP, metadata=json.dumps({MARKUP: MARKUP}))
    sign_in(page)
    page.locator("#jobs a", has_text=MARKUP).click()
    for part in ("#name", "#facts", "#words"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    page.set_input_files("#files", [INPUTS / "error-page.mp3", CLIPS / "es.flac"])
    expect(page.locator("#uploads li")).to_have_text([re.compile("error-page.mp3.*is not audio")])
    expect(page.locator("#name")).to_have_text("es.flac")
    press(page, "Cancel")
    expect(page.locator("#status")).to_have_text("canceled")


def test_sixty_jobs_can_all_be_reached_and_filtered(page, site):
    site.translated("0.wav")
    for number in range(1, 47):
        site.api.submit(silent_wav(0.1), f"{number}.wav")
    sign_in(page)
    choose_files(page, *(f"{number}.wav" for number in range(47, 60)), content=silent_wav(0.1))

    newest_first = [f"{number}.wav" for number in reversed(range(60))]
    for first, way in ((0, "Older"), (20, "Older"), (40, "Newer"), (20, "Newer")):
        expect(page.locator(NAMES)).to_have_text(newest_first[first : first + 20])
        press(page, way)

    page.get_by_label("Status").select_option("succeeded")
    expect(page.locator(NAMES)).to_have_text(["0.wav"])


def test_signing_out_leaves_nothing_for_the_next_key(page, site):
    sign_in(page, site.translated("private.flac", seconds=60))
    expect(page.locator(NAMES)).to_have_text(["private.flac"])
    page.get_by_text("three").click()
    player = page.locator("#player").element_handle()
    press(page, "Sign out")

    expect(page.get_by_label("API key")).to_have_value("")
    page.wait_for_function("player => player.paused && !player.isConnected", arg=player)
    assert page.url == f"{site.api.url}/" and page.evaluate("sessionStorage.length") == 0
    page.evaluate("""() => {
        window.seen = "";
        const note = () => (seen += document.body.textContent);
        new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
    }""")
    enter_key(page, "bob-secret")
    expect(page.get_by_text("No jobs yet.")).to_be_visible()
    assert "private" not in page.evaluate("seen")


def test_a_wrong_key_is_called_wrong_and_is_not_kept(page):
    page.goto("/")
    for key in ("wrong", "\N{LEFT DOUBLE QUOTATION MARK}alice-secret"):
        enter_key(page, key)
        expect(page.locator("#problem")).to_have_text("Wrong key.")
        page.reload()
    enter_key(page, " alice-secret ")
    expect(page.locator("#drop")).to_be_visible()
    page.reload()
    expect(page.locator("#drop")).to_be_visible()


def test_revoking_the_key_brings_back_the_form(page, site):
    sign_in(page, site.translated())
    site.restart(api_keys="bob:bob-secret")
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator("#problem")).to_have_text("This key no longer works.")
    expect(page.locator("main")).to_have_count(0)


def test_waiting_files_are_shown_and_a_reload_warns_first(page, site):
    sign_in(page)
    held = hold_uploads(page)
    choose_files(page, "a.flac", "b.flac", "c.flac", "d.flac")
    statuses = [re.compile("sending"), "waiting", "waiting", "waiting"]
    expect(page.locator("#uploads .status")).to_have_text(statuses)
    press(page, "Remove c.flac")

    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload())")
    assert warning.value.type == "beforeunload"
    warning.value.dismiss()
    held.pop().continue_()
    page.unroute_all()
    expect(page.locator(NAMES)).to_have_text(["d.flac", "b.flac", "a.flac"])
    expect(page.locator("#uploads")).to_be_hidden()


def test_the_page_says_when_the_service_is_away_and_then_catches_up(page, site):
    sign_in(page, site.api.submit())
    site.worker.claim()
    expect(page.locator("#status")).to_have_text("processing 0%")
    site.stop()
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_have_text(["The service is away. Trying again…"])
    expect(page.locator("#status")).to_have_text("unknown")
    choose_files(page, "later.flac")
    expect(page.locator("#uploads .status")).to_have_text("waiting")

    site.worker.finish()
    site.start()
    expect(page.locator("#jobs .status")).to_have_text(["queued, number 1", "succeeded"])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_interrupted_upload_is_sent_again_as_the_same_job(page, site):
    sign_in(page)
    page.route("**/v1/jobs", lambda route: route.abort(), times=1)
    keys = []
    page.on("request", lambda request: keys.append(request.headers.get("idempotency-key")))
    choose_files(page, "a.flac")
    expect(page.locator("#uploads")).to_contain_text("The upload was interrupted.")
    press(page, "Try again")
    expect(page.locator(NAMES)).to_have_text(["a.flac"])
    first, second = filter(None, keys)
    assert first == second


def test_a_job_deleted_elsewhere_and_an_old_error_both_go(page, site):
    kept, ended, queued = site.translated("kept.flac"), site.translated(), site.api.submit()
    sign_in(page)
    for job in (ended, queued):
        page.locator(f"a[href='#{job['id']}']").click()
        expect(page.locator("#job")).to_be_visible()
        site.api.delete(job["urls"]["self"])
        expect(page.locator("#job")).to_be_hidden()
        expect(page.get_by_role("alert")).to_have_count(0)

    page.goto(f"/#{ended['id']}")
    expect(page.locator("#problem")).to_have_text("There is no such job.")
    page.goto(f"/#{kept['id']}")
    expect(page.locator("#name")).to_have_text("kept.flac")
    expect(page.locator("#problem")).to_be_hidden()


def test_a_download_stays_a_download_when_links_name_another_origin(page, site):
    site.restart(public_url="https://hibiki.invalid/speech")
    job = site.translated()
    sign_in(page, job)
    assert download(page, "WAV").path().read_bytes() == silent_wav(3)
    assert page.url == f"{site.api.url}/#{job['id']}"


def test_focus_stays_on_a_row_while_the_list_changes(page, site):
    site.api.submit(name="running.flac")
    site.worker.claim()
    sign_in(page)
    row = page.locator("#jobs a", has_text="running.flac")
    expect(row).to_be_visible()
    page.get_by_label("Status").press("Tab")

    site.api.submit(name="newer.flac")
    site.worker.say("one", progress=0.5)
    expect(page.locator("#jobs .status")).to_have_text(["queued, number 1", "processing 50%"])
    expect(row).to_be_focused()


def test_names_can_be_read_on_a_narrow_screen(page, site):
    page.set_viewport_size({"width": 320, "height": 640})
    sign_in(page, site.translated(f"entretien_{'très_' * 12}long.flac"))
    for name in (page.locator(NAMES), page.locator("#name")):
        assert name.bounding_box()["width"] >= 140
        assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_playback_and_scrolling_are_left_alone(page, site):
    text = " ".join(f"word{number}" for number in range(300))
    sign_in(page, site.translated("playing.flac", text, seconds=300))
    words = page.locator("#words")
    page.get_by_text("word0", exact=True).click()
    page.evaluate("player.currentTime = 200")
    page.wait_for_function("() => words.scrollTop > 100")

    words.evaluate("words => (words.scrollTop = 20)")
    expect(page.get_by_role("button", name="Follow along")).to_be_visible()
    choose_files(page, "new.flac")
    expect(page.locator(NAMES)).to_have_text(["new.flac", "playing.flac"])
    page.evaluate("player.pause(); player.currentTime = 250.25")
    expect(page.locator(".spoken")).to_have_text("word250")
    expect(page.locator("#name")).to_have_text("playing.flac")
    assert words.evaluate("words => words.scrollTop") == 20

    press(page, "Follow along")
    expect(page.locator(".spoken")).to_be_in_viewport()


def test_long_names_that_differ_at_the_end_download_under_two_names(page, site):
    stems = [f"Conférence sur l'avenir de la traduction simultanée, partie {n}" for n in (1, 2)]
    for stem in stems:
        site.translated(f"{stem}.flac")
    sign_in(page)
    for stem in stems:
        page.locator("#jobs a", has_text=stem).click()
        expect(page.locator("#name")).to_contain_text(stem)
        assert download(page, "WAV").suggested_filename == f"{stem}.en.wav"
