"""The pages' layout, sorting, links and downloads, at several viewport sizes."""

import csv
import re
from urllib.parse import urldefrag

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def read_column(table, name):
    return [cell.split("\n")[0] for cell in table.locator(f"td[data-name='{name}']").all_inner_texts()]


def test_board_shows_its_protocol_models_judges_and_groups(visit, noisy_site):
    page = visit(noisy_site, "index.html")
    text = page.inner_text("main")
    assert "400 trials from 40 mixtures" in text and "noise other than WHAM! at −5 to 15 dB SNR" in text
    assert "16 kHz; min mode" in text and "SpeakerBeam" in text
    assert "“compact” models Models that ship" in text and "“compact” judges Whisper base.en" in text
    groups = page.locator("td[data-name=rank] small").all_inner_texts()
    assert groups[:2] == ["A", "A"] and groups == sorted(groups) and groups[-1] != groups[-2]
    assert page.locator(".key dd").count() == 3 + 15 + 9
    assert "no description" not in page.text_content("main")
    assert page.get_by_role("link", name="Repository").get_attribute("href") == "https://example.org/bench"


def test_main_metrics_come_first_and_any_column_sorts(visit, noisy_site):
    page = visit(noisy_site, "index.html")
    table = page.locator("table").first
    expect(table.locator("th[data-name=pesq]")).to_be_visible()
    expect(table.locator("th[data-name=wer]")).to_be_hidden()
    page.get_by_label("more metrics").check()
    expect(table.locator("th[data-name=wer]")).to_be_visible()

    heading = table.locator("th[data-name=si-sdr]")
    for direction, arrow, first in ("descending", "▼", "4.86"), ("ascending", "▲", "−4.21"):
        heading.get_by_role("button").click()
        assert (read_column(table, "si-sdr")[0], read_column(table, "si-sdr")[-1]) == (first, "n/a")
        assert arrow in heading.locator("span").evaluate("span => getComputedStyle(span, '::after').content")
        expect(page.get_by_text(f"Sorted by SI-SDR, {direction}")).to_be_visible()


def test_the_focus_is_never_under_the_pinned_column(visit, noisy_site):
    page = visit(noisy_site, "index.html", width=375)
    buttons = page.locator("table").first.locator("th.number:visible button")
    buttons.last.focus()
    for _ in range(buttons.count() - 2):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(
            "document.activeElement.getBoundingClientRect().left"
            " >= document.querySelector('th.pinned').getBoundingClientRect().right"
        )


def test_downloads_include_hidden_columns(visit, noisy_site):
    links = visit(noisy_site, "index.html").locator(".downloads").first.get_by_role("link").all()
    as_csv, as_latex = ((noisy_site / link.get_attribute("href")).read_text("utf-8") for link in links)
    first = next(csv.DictReader(as_csv.splitlines()))
    assert (first["system"], first["group"], round(float(first["wer-capped"]), 2)) == ("cdcs-plus", "A", 49.95)
    assert float(first["wer_low"]) < float(first["wer_high"])
    assert r"\toprule" in as_latex and "Capped WER" in as_latex


def test_a_supported_claim_and_its_verdict_are_on_a_phones_first_screen(visit, noisy_site):
    page = visit(noisy_site, "claims.html", width=320)
    first = page.locator("#summary article").first
    expect(first).to_be_in_viewport(ratio=1)
    assert first.inner_text().split("\n")[:2] == ["supported", "Generation raises quality in noise"]
    for row in page.locator(".stacked tbody tr").all():
        box, verdict = row.bounding_box(), row.locator(".badge").bounding_box()
        assert box["height"] < 320 and verdict["x"] + verdict["width"] <= 320


def test_no_page_overflows_a_narrow_viewport(visit, noisy_site, scripted_site):
    [special_name_page] = scripted_site.glob("system-*_*.html")
    pages = [(noisy_site, f"{name}.html") for name in ("index", "systems", "listen", "claims", "audit", "about")]
    pages += [(noisy_site, "system-qwen-adaptive-csg.html"), (scripted_site, "trials.html#trial=m0-0")]
    for site, name in (
        *pages,
        (scripted_site, "listen.html"),
        (scripted_site, special_name_page.name),
        (scripted_site, "index.html"),
    ):
        page = visit(site, name, width=320)
        page.locator("main :is(td, h2)").first.wait_for()
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 320, name


def test_dark_mode_applies_on_screen_only(visit, noisy_site):
    page = visit(noisy_site, "about.html")
    backgrounds = []
    for scheme, media in ("light", "screen"), ("dark", "screen"), ("dark", "print"):
        page.emulate_media(color_scheme=scheme, media=media)
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        backgrounds.append(int(re.search(r"\d+", colour)[0]) > 128)
    assert backgrounds == [True, False, True]


def test_a_system_has_its_slices_recipe_and_provenance(visit, noisy_bench, noisy_site):
    page = visit(noisy_site, "index.html")
    page.locator("td").get_by_role("link", name="qwen-adaptive-csg").click()
    [board] = noisy_bench.leaderboard(by=["snr"], metrics=["wer-capped"], systems=["qwen-adaptive-csg"])
    wer_by_slice = dict(zip(read_column(page, "slice"), read_column(page, "wer-capped"), strict=True))
    assert list(wer_by_slice) == ["All trials", "different", "same", "−5 dB", "0 dB", "5 dB", "10 dB", "15 dB"]
    assert wer_by_slice["10 dB"] == f"{board.row('qwen-adaptive-csg', snr='10').metrics['wer-capped'].mean:.1f}"
    assert 'use = "adaptive-csg"' in page.text_content(".recipe")
    assert "tse-bench 0.2.0" in page.inner_text("#provenance")


def test_internal_links_resolve(noisy_site, scripted_site):
    for site in noisy_site, scripted_site:
        pages = {path.name: path.read_text("utf-8") for path in site.glob("*.html")}
        for name, html in pages.items():
            for url in set(re.findall(r'(?:href|src)="(?!https:|data:)([^"]*)"', html)):
                file, anchor = urldefrag(url)
                assert (site / (file or name)).is_file()
                assert not anchor or file == "trials.html" or f'id="{anchor}"' in pages[file or name]


def test_the_table_of_trials_searches_sorts_and_links(visit, noisy_site):
    page = visit(noisy_site, "trials.html")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#count")).to_have_text("Trials 51 to 100 of 400")
    page.get_by_label("Search").fill("snr=5")
    expect(page.locator("#count")).to_have_text("Trials 1 to 50 of 80")
    page.get_by_label("Search").fill("snr=-5 endeavor")
    expect(page.locator("#count")).to_have_text("Trials 1 to 1 of 1")
    page.get_by_label("Search").fill("")
    page.get_by_label("System").select_option("bsrnn-tse")
    heading, first = page.locator("th[data-key='metric:wer']"), page.locator("#trials tbody tr").first
    for direction in "ascending", "descending":
        heading.get_by_role("button").click()
        expect(heading).to_have_attribute("aria-sort", direction)
    expect(first.locator("td[data-label='WER']")).to_have_text("917.2")

    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    lines = list(csv.reader(download.value.path().read_text("utf-8").splitlines()))
    assert (len(lines), lines[1][lines[0].index("WER (%) ↓")]) == (401, "917.2")

    first.get_by_role("link").click()
    page.reload()  # the URL alone restores the state
    expect(page.locator("#details")).to_contain_text("I will endeavor in my statement")
    expect(page.locator("#details tr", has_text="bsrnn-tse")).to_contain_text("917.2")


def test_system_name_is_escaped(visit, scripted, scripted_site):
    page = visit(scripted_site, "index.html")
    page.locator("td").get_by_role("link", name=scripted.odd_name).click()
    expect(page.locator("h1")).to_have_text(scripted.odd_name)
    page.get_by_role("link", name="each of its trials").click()
    expect(page.get_by_label("System")).to_have_value(scripted.odd_name)
    page.get_by_role("link", name="m0-1", exact=True).click()
    expect(page.locator("#details td.pinned", has_text=scripted.odd_name)).to_be_visible()
