"""The pages' scripts and layout in Firefox.

Playwright cannot drive Debian's firefox-esr, which lacks a command that it always sends. Mozilla's own driver can.
"""

import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def firefox():
    driver = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("needs firefox-esr")
    preferences = {"media.cubeb.force_null_context": True}  # as if there were no sound card
    browser = driver.Marionette(bin=program, port=0, headless=True, gecko_log="gecko.log", prefs=preferences)
    browser.start_session()
    browser.timeout.implicit = 20
    yield browser
    browser.cleanup()


def test_tables_and_player_work_in_firefox(firefox, noisy_site, listening_page, serve):
    from marionette_driver import Wait
    from marionette_driver.keys import Keys

    def find_element(selector):
        return firefox.find_element("css selector", selector)

    firefox.set_window_rect(width=500, height=800)  # the narrowest that Firefox allows
    firefox.navigate((noisy_site / "index.html").as_uri())
    assert firefox.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
    assert not find_element("th[data-name=wer]").is_displayed()
    find_element("th[data-name=wer-capped] button").click(), find_element("th[data-name=wer-capped] button").click()
    assert find_element("td.pinned a").text == "mixture"

    firefox.navigate(f"{(noisy_site / 'trials.html').as_uri()}#search=snr%3D-5+endeavor")
    find_element("#trials td a").click()
    assert "I will endeavor" in find_element("#details dd").text

    firefox.navigate(f"{serve(listening_page.parent)}/listen.html")
    # Without a sound card Firefox ends a clip as soon as it starts, so the position is set while nothing plays.
    find_element(".track:has([aria-label='Time in Mixture']) .play").send_keys(2 * Keys.ARROW_RIGHT)
    find_element(".output .play").click()
    played = "return document.querySelector('.output audio').played"
    Wait(firefox, timeout=20).until(lambda _: firefox.execute_script(f"{played}.length"))
    assert firefox.execute_script(f"{played}.start(0)") == pytest.approx(2, abs=0.1)
