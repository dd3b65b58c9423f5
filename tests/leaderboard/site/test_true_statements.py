"""The pages' statements and counts, checked on published runs with known edge cases."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import ROOT
from tse_bench_leaderboard.site import write_site

pytestmark = pytest.mark.slow

BOUNDING_BOXES_SCRIPT = (
    "elements => elements.map(element => [element.textContent, element.getBoundingClientRect().toJSON()])"
)


def has_overlap(a, b):
    return min(a["right"], b["right"]) - max(a["left"], b["left"]) > 1 and (
        min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 0.2 * a["height"]
    )


def test_each_plot_names_every_system_and_no_name_covers_another(visit, noisy_site):
    page = visit(noisy_site, "index.html")
    systems = page.locator("table").first.locator("td.pinned a").all_inner_texts()
    plots = [image.get_attribute("src") for image in page.locator("img.plot").all()]
    assert (len(systems), len(plots)) == (9, 3)
    for plot in plots:
        labels = dict(visit(noisy_site, plot).locator("text").evaluate_all(BOUNDING_BOXES_SCRIPT))
        assert not any(has_overlap(labels[a], labels[b]) for a, b in itertools.combinations(systems, 2))


def test_every_page_names_the_filter_and_counts_the_trials_that_it_keeps(visit, filtered_site):
    for path in filtered_site.glob("*.html"):
        assert "only the trials with snr = -5" in path.read_text("utf-8")
    for name in "index.html", "claims.html", "listen.html", "audit.html", "system-cdcs-5.html":
        page = visit(filtered_site, name)
        assert page.locator(".filters").is_visible()
        assert "80 trials (of 400) from 40 mixtures" in page.locator("section .facts").first.inner_text()
        links = page.locator("a[href*='trial=']").evaluate_all("links => links.map(link => link.textContent)")
        assert all(trial.endswith("snr-5") for trial in links)
        assert links or name not in ("listen.html", "audit.html")
    assert set(visit(filtered_site, "claims.html").locator(".stacked td[data-name=trials]").all_inner_texts()) == {"80"}
    assert visit(filtered_site, "trials.html").get_by_text("Trials 1 to 50 of 80").wait_for() is None


def test_wer_that_the_tables_leave_out_is_still_audited(visit, filtered_site):
    assert visit(filtered_site, "index.html").locator("table").first.locator("th[data-name=wer]").count() == 0
    page = visit(filtered_site, "audit.html")
    assert "not measured" not in page.inner_text("main")
    assert page.get_by_text("917%").is_visible()


def test_listening_rule_counts_matches_and_links_those_without_cards(visit, noisy_bench, noisy_site):
    [(switched,)] = map(
        dict.values,
        noisy_bench.results.query(
            "SELECT count(DISTINCT trial) FROM trial_scores "
            "WHERE metric IN ('wrong-speaker', 'a-sw', 'c-sw') AND value = 100 AND system != 'mixture'"
        ),
    )
    page = visit(noisy_site, "listen.html")
    assert f"{switched} trials fit" in page.locator(".rule").first.inner_text()
    for rule in page.locator(".rule").all():
        match_count = int(re.search(r"(\d+) trials? fit", rule.inner_text())[1])
        cards = rule.locator(".card").count()
        assert cards == rule.locator(".finding").count() == 2
        assert rule.locator("details a").count() == min(match_count - cards, 30)


def test_a_badge_names_its_tests_and_agreed_switches_come_first(visit, noisy_site):
    page = visit(noisy_site, "listen.html")
    for card in page.locator(".rule").first.locator(".card").all():
        assert "Wrong speaker by waveform (SI-SDR), voice (A-sw.) and words (C-sw.)" in card.inner_text()
    assert "Wrong speaker by words (C-sw.), but not by waveform or voice" in page.locator(".badge").all_inner_texts()


def test_audit_lists_every_suspect_by_cause(visit, noisy_site):
    page = visit(noisy_site, "audit.html")
    causes = {cause.locator("h3").inner_text().rsplit(" ", 1)[0]: cause for cause in page.locator(".cause").all()}
    assert list(causes) == ["Loops", "Added words", "Wrong speaker", "Unprocessed mixture"]
    assert causes["Loops"].locator(".suspect").count() == 5
    for heading, cause in causes.items():
        counts = page.locator(f"td[data-label^='{heading}']").all_inner_texts()
        assert cause.locator(".suspect").count() == sum(map(int, counts))
        assert ("mixture" in cause.locator("h4").all_text_contents()) == (heading == "Unprocessed mixture")


def test_transcript_of_the_interferer_is_classified_as_wrong_speaker(visit, bench):
    bench.import_runs(ROOT / "leaderboard/results/libri2mix-clean-2000.parquet")
    write_site(bench, Path("site"), systems=["bsrnn-context", "qwen-ud"], metrics=["wer"])
    added, wrong = visit(Path("site"), "audit.html").locator(".cause").all()
    wrong.locator("summary").click()
    assert "Interferer\nCome, come. I'm getting really tired" in "".join(wrong.locator(".suspect").all_inner_texts())
    assert "Come, come" not in added.text_content()
    # C-sw. finds a switch in this trial, only because the recogniser cut the target's transcript short.
    assert "stiff with long" in added.text_content() and "stiff with long" not in wrong.text_content()


def test_the_audit_shows_a_second_recogniser(visit, scripted_site):
    suspect = visit(scripted_site, "audit.html").locator(".suspect").first.inner_text()
    assert all(words in suspect for words in ("qwen-ud", "insertions 5", "Interferer", "by second", "differently"))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
@pytest.mark.parametrize("name", ["index.html", "claims.html"])
def test_every_cell_is_printed(visit, noisy_site, name):
    page = visit(noisy_site, name)
    cells = page.locator("table").first.locator("td").all_text_contents()
    page.emulate_media(color_scheme="dark")
    page.pdf(path="page.pdf", format="A4", margin=dict.fromkeys(["left", "right"], "15mm"))
    printed = "".join(subprocess.check_output(["pdftotext", "-raw", "page.pdf", "-"], text=True).split())
    assert len(cells) >= 9 * 9
    assert [cell for cell in cells if "".join(cell.split()) not in printed] == []
    assert printed.count("(folded:") == page.locator("details:not([open])").count()


def test_boards_without_claims_come_last(visit, scripted_site):
    first, last = visit(scripted_site, "claims.html").locator("section:has(.facts)").all_inner_texts()
    assert "No claim can be tested" in last and "No claim can be tested" not in first
