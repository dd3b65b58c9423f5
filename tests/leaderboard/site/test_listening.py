"""The listening page and its player."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
from PIL import Image
from playwright.sync_api import expect

from helpers import load_speech, make_extractor, make_plugin
from tse_bench import RATE, Bench, InputError, load_audio
from tse_bench_leaderboard.site import write_listening_page
from tse_bench_leaderboard.site.listening.audio_previews import MAX_DB, store_previews
from tse_bench_leaderboard.site.media import Media

# The name and the time of each clip that is playing, once some clip is.
PLAYBACK_TIMES_SCRIPT = """name => {
    const playing = [...document.querySelectorAll("audio")].filter(audio => !audio.paused && !audio.seeking);
    return playing.some(audio => audio.ariaLabel.startsWith(name)) && playing.map(audio => audio.currentTime);
}"""


def wait_for_playback_time(page, name):
    [time] = page.wait_for_function(PLAYBACK_TIMES_SCRIPT, arg=name).json_value()
    return time


@pytest.mark.slow
def test_each_rule_selects_the_scripted_trial(visit, scripted_site):
    page = visit(scripted_site, "listen.html")
    wrong, repaired, drift, _ = (rule.locator(".card").first for rule in page.locator(".rule").all()[:4])
    assert wrong.get_attribute("data-trial") == "m0-0"
    assert repaired.locator(".output h5").all_inner_texts() == ["Before First candidate", "After cdcs-5"]
    assert len(set(repaired.locator(".output audio").evaluate_all("clips => clips.map(clip => clip.src)"))) == 2
    assert drift.locator(".finding").inner_text() == "Grounding cut WER from 125.0% (qwen-ud) to 0.0% (qwen-fixed-csg)."
    assert drift.locator(".output h5").all_inner_texts() == ["Before qwen-ud", "After qwen-fixed-csg"]
    assert not re.search(r"ξ|λ|\btf\b|evidence", page.text_content("main"))
    assert drift.locator("ins").last.inner_text() == "again again again again again"
    assert "This rule needs a system that selects among candidates" in page.locator("section").last.inner_text()
    page.get_by_text("How to play").click()
    assert page.locator(".legend").is_visible()


@pytest.mark.slow
def test_the_first_card_is_on_a_phones_first_screen(visit, scripted_site, listening_page):
    for site in scripted_site, listening_page.parent:
        expect(visit(site, "listen.html", width=375).locator(".card .play").first).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_spectrograms_have_a_frequency_axis_a_colour_key_and_one_time_scale(visit, listening_page):
    for card in visit(listening_page.parent, "listen.html").locator(".card").all():
        tracks = card.locator(".track[data-seconds]").all()
        durations = np.array([float(track.get_attribute("data-seconds")) for track in tracks])
        widths = np.array([track.locator(".spectrogram").bounding_box()["width"] for track in tracks])
        assert np.ptp(durations) > 0.1 and widths / durations == pytest.approx(widths[0] / durations[0], rel=0.005)
        assert {text.split("\n")[0] for text in card.locator(".frequencies").all_inner_texts()} == {"8 kHz"}
        assert card.locator(".colour-key").inner_text().split() == ["Level", "−90", "−20", "dBFS"]


def test_a_tone_is_drawn_at_its_frequency_and_level():
    tone = np.sin(2 * np.pi * 2000 * np.arange(RATE) / RATE).astype(np.float32)
    [preview] = store_previews([tone], Media(Path()))
    level_db = 20 * np.log10(np.abs(load_audio(preview.audio_url)).max())
    column = np.asarray(Image.open(preview.spectrogram_url).convert("L"))[:, 50]
    assert 1 - column.argmax() / (len(column) - 1) == pytest.approx(2000 / 8000, abs=0.01)
    assert level_db == pytest.approx(MAX_DB, abs=4) and column.max() > 200  # the bright end of the key


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["disk", "http.server"])
def test_switching_clips_keeps_the_playback_position(visit, listening_page, serve, origin):
    page = visit(listening_page.parent if origin == "disk" else serve(listening_page.parent), "listen.html")
    page.evaluate("document.querySelectorAll('audio').forEach(audio => audio.defaultPlaybackRate = 0.0625)")
    card = page.locator(".card").first
    mixture = card.get_by_role("slider", name="Time in Mixture")
    seconds = float(mixture.get_attribute("aria-valuemax"))
    assert card.locator(".axis").nth(1).locator("span").all_inner_texts()[:3] == ["0 s", "1", "2"]

    mixture.click()  # in its middle
    assert wait_for_playback_time(page, "Mixture") == pytest.approx(seconds / 2, abs=0.4)
    card.get_by_role("button", name="Play unchanged").click()
    assert wait_for_playback_time(page, "unchanged") == pytest.approx(seconds / 2, abs=0.4)
    page.keyboard.press("ArrowUp")
    assert wait_for_playback_time(page, "Interferer") == pytest.approx(seconds / 2, abs=0.4)
    page.keyboard.press("ArrowLeft")
    assert wait_for_playback_time(page, "Interferer") == pytest.approx(seconds / 2 - 1, abs=0.4)
    page.keyboard.press("Space")
    expect(card.get_by_role("button", pressed=True)).to_have_count(0)

    card.get_by_role("button", name="Play Enrollment").click()
    assert wait_for_playback_time(page, "Enrollment") < 0.4
    page.locator(".card").last.get_by_role("button", name="Play Target").click()
    assert wait_for_playback_time(page, "Target") < 0.4


@pytest.mark.slow
def test_corrupt_clip_shows_an_error_and_can_be_retried(visit, listening_page, tmp_path):
    site = shutil.copytree(listening_page.parent, tmp_path / "copy")
    page = visit(site, "listen.html")
    track = page.locator(".track[data-seconds]").first
    clip = site / track.locator("audio").get_attribute("src")
    original_bytes, warning, play = clip.read_bytes(), track.get_by_role("alert"), track.get_by_role("button")
    expect(warning).to_be_hidden()

    clip.write_bytes(b"not audio")
    play.click()
    expect(warning).to_have_text("This clip could not be played.")
    expect(play).to_have_attribute("aria-pressed", "false")

    clip.write_bytes(original_bytes)
    play.click()
    expect(warning).to_be_hidden()
    expect(play).to_have_attribute("aria-pressed", "true")


def test_selected_trials_keep_their_order_and_must_exist(demo_bench, listening_page):
    html = listening_page.read_text("utf-8")
    first, second = demo_bench.results.read_trials(demo_bench.results.runs()[0].suite).ids
    assert html.index(second) < html.index(first)
    assert "Picked &lt;by&gt; a test." in html
    with pytest.raises(InputError, match="nowhere"):
        write_listening_page(demo_bench, demo_bench.results.select_board_runs(), ["nowhere"], Path("out"))


def test_failed_and_silent_outputs_have_badges():
    def fail(mixture, enrollment):
        raise ValueError("out of luck")

    parts = make_plugin(
        extractors={"mute": make_extractor(lambda mixture, _: 0 * mixture), "broken": make_extractor(fail)}
    )
    bench = Bench(plugins=[parts], progress=False)
    board = bench.run("mute", "broken", limit=1, metrics=["wrong-speaker"])
    trials = bench.results.read_trials(board.runs[0].suite).ids
    html = write_listening_page(bench, board.runs, trials, Path("out")).read_text("utf-8")
    assert ">Silent<" in html and "out of luck" in html and "Wrong speaker by" not in html


def test_clips_are_equally_loud_and_do_not_clip():
    click = load_speech() * 0.01
    click[5000] = 0.3
    previews = store_previews(
        [load_speech() * 300, load_speech(3) * 1e-5, click, np.zeros(0, np.float32)], Media(Path())
    )
    clips = [load_audio(preview.audio_url) for preview in previews[:3]]
    assert np.ptp([pyloudnorm.Meter(RATE).integrated_loudness(clip) for clip in clips]) < 0.2
    assert max(np.abs(clip).max() for clip in clips) == pytest.approx(0.99, abs=0.001)
