"""The site answers a visitor's first questions: who leads, on what, and what a system is."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from helpers import ROOT, make_extractor, make_noise_suite, make_plugin
from tse_bench import Bench, Options
from tse_bench.contracts.costs import Cost
from tse_bench_leaderboard.site import write_site

pytestmark = pytest.mark.slow

# The text of each smallest block, so that a value and its caption count as one.
BLOCK_TEXTS_SCRIPT = """() => [...document.querySelectorAll("main :is(td, dd, li, p):not(:has(td, dd, li, p))")]
    .map(block => block.textContent)"""


class GainOptions(Options):
    gain: float = 0.5
    """How much of the mixture is added."""


class Blend:
    """Adds some mixture to the enrollment"""

    def __init__(self, options):
        self.gain = options.gain

    def extract(self, mixture, enrollment):
        return enrollment + self.gain * mixture


@pytest.fixture(scope="module")
def sized_site(tmp_path_factory):
    """`blend` has all 48 trials, in two shards; `copy` and `twin` have 24; and `copy` also has a needless 8."""
    directory, extractor = tmp_path_factory.mktemp("sized"), make_extractor(lambda mixture, _: mixture)
    blend = Blend, {"options": GainOptions, "training_data": "Ten hours of <humming>."}
    plugins = [make_plugin(extractors={"blend": blend, "copy": extractor, "twin": extractor})]
    options = {"suite": make_noise_suite(24, name="sized"), "metrics": ["si-sdr"]}
    shards, bench = (Bench(directory / name, plugins=plugins, progress=False) for name in ("shards", "joined"))
    for shard in "1/2", "2/2":
        shards.run("blend", shard=shard, **options)
    shards.export_runs(directory / "shards.parquet")
    bench.import_runs(directory / "shards.parquet")
    bench.run("copy", limit=8, **options)
    twin = bench.run("copy", "twin", limit=24, **options).row("twin")
    bench.annotate(twin.run, "training_data", "None at all.")
    bench.load_systems("blend")[0].store_profile([Cost("parameters", 1.5)], "no audio")
    return write_site(bench, directory / "site").parent


def test_a_protocol_has_one_board_on_the_most_trials_that_all_its_systems_have(visit, sized_site):
    page = visit(sized_site, "index.html")
    [board] = page.locator("section.board").all()
    assert "24 trials" in board.locator(".facts").inner_text() and "16 kHz" in board.locator(".setup").inner_text()
    assert board.locator("table").first.locator("td.pinned a").all_inner_texts() == ["blend", "copy", "twin"]
    assert board.locator(".larger td").all_inner_texts()[:2] == ["blend", "48"]
    assert visit(sized_site, "system-blend.html").locator("td[data-name=trials]").all_inner_texts()[:2] == ["24", "48"]


@pytest.mark.parametrize("width", [375, 1280])
def test_leaders_and_their_ties_are_on_the_first_screen(visit, scripted_site, width):
    page = visit(scripted_site, "index.html", width=width)
    tiles, boards = page.locator("#leaders article").all(), page.locator("section.board").all()
    assert len(tiles) == 2 and "Tied with" in tiles[0].inner_text()
    for tile, board in zip(tiles, boards, strict=True):
        expect(tile).to_be_in_viewport(ratio=1)
        systems = board.locator("td.pinned a").all_inner_texts()
        groups = board.locator("td[data-name=rank] small").all_inner_texts()
        assert [system in tile.inner_text() for system in systems] == [group == "A" for group in groups]


def test_no_page_shows_a_python_repr(visit, sized_site, scripted_site):
    assert "Run in 2 shards" in visit(sized_site, "system-blend.html").inner_text("#provenance")
    for path in (*sized_site.glob("*.html"), *scripted_site.glob("system-qwen*.html")):
        page = visit(path.parent, path.name)
        page.evaluate("document.querySelectorAll('script, pre').forEach(element => element.remove())")
        assert not re.search(r"[\[{(]['\"{]|['\"]: |\w+\(\w+=|\bNone\b(?! [a-z])", page.text_content("main")), path.name


def test_a_plugin_or_an_annotation_explains_a_system(visit, sized_site):
    text = visit(sized_site, "system-blend.html").inner_text("#method")
    assert "Adds some mixture to the enrollment" in text and "Ten hours of <humming>." in text
    assert "gain = 0.5 · How much of the mixture is added." in text
    assert "Parameters 1.50 M" in text
    assert visit(sized_site, "index.html").locator("td[data-name=parameters]:visible").first.inner_text() == "1.50"
    assert "None at all." in visit(sized_site, "system-twin.html").inner_text("#method")
    assert "for blend" in visit(sized_site, "system-twin.html").inner_text("#weak-spots")


def test_each_published_system_starts_with_weak_spots_and_has_no_unexplained_name(visit, noisy_site):
    for path in noisy_site.glob("system-*.html"):
        page = visit(noisy_site, path.name)
        expect(page.locator("#weak-spots li").first).to_be_in_viewport()
        assert "against" in page.inner_text("#weak-spots")
        assert not re.search(r"[0-9a-f]{32}|[a-z]_[a-z]", page.inner_text("#method") + page.inner_text("table"))
        assert all(len(option.split()) > 4 for option in page.locator(".option").all_inner_texts())
    assert "Hardest trials: SNR −5 dB" in visit(noisy_site, "system-cdcs-plus.html").inner_text("#weak-spots")
    assert "LibriSpeech" in visit(noisy_site, "system-qwen-ud.html").inner_text("#method")


def test_reported_results_are_marked_linked_and_never_ranked(visit, bench):
    bench.import_runs(ROOT / "leaderboard/results/libri2mix-clean-6000.parquet")
    site = write_site(bench, Path("site"), systems=["mixture"], metrics=["si-sdri"]).parent
    page = visit(site, "index.html")
    reported = page.locator(".reported")
    best = re.search(r"Others report up to ([\d.]+) dB", page.inner_text("#leaders"))[1]
    assert best in reported.locator("tbody tr").first.inner_text()
    assert "quoted, not measured here" in reported.inner_text() and "WeSep" in reported.inner_text()
    assert reported.locator("tbody tr").count() == reported.locator("td a[href^='https:']").count() > 5
    assert reported.locator(".best, [data-name=rank]").count() == 0


def test_a_generative_systems_predicted_quality_is_never_shown_without_its_wer(visit, scripted):
    bench, quality = Bench(), "dnsmos-p808"
    scripted("unheard", 'extractor = "second"\ngenerator = "drifting"', metrics=[quality])
    board = bench.leaderboard(judges="scripted")[0]
    texts_by_kind = {True: set(), False: set()}
    for run in board.runs:
        values = [*bench.results.read_values(run)[quality][0], board.row(run.label).metrics[quality].mean]
        texts_by_kind[run.resynthesised] |= {f"{value:.3f}" for value in values}
    generative_values = re.compile("|".join(map(re.escape, texts_by_kind[True] - texts_by_kind[False])))

    site = write_site(bench, Path("site"), judges="scripted", metrics=[quality]).parent
    names = [path.name for path in site.glob("*.html") if path.name != "trials.html"]
    pages_with_values = set()
    for name in *names, "trials.html#trial=m0-0":
        page = visit(site, name, width=320)
        if "#" in name:
            page.locator("#details td").first.wait_for()
        for text in filter(generative_values.search, page.evaluate(BLOCK_TEXTS_SCRIPT)):
            assert re.search(r"WER [\d.]+%", text), (name, text)
            pages_with_values.add(name)
    assert {"index.html", "listen.html", "system-qwen-ud.html", "trials.html#trial=m0-0"} <= pages_with_values
    assert "needs WER" in visit(site, "index.html").locator("tr", has_text="unheard").inner_text()


def test_a_board_with_only_capped_wer_has_a_card(scripted):
    scripted("capped", "qwen-ud", limit=2, judges="second", metrics=["wer-capped"])
    site = write_site(Bench(), Path("site"), systems=["capped"]).parent
    assert "The highest Capped WER is 25.0% (capped)." in (site / "listen.html").read_text("utf-8")


def test_a_claim_on_predicted_quality_has_the_wer(visit, noisy_site):
    page = visit(noisy_site, "claims.html")
    changes = page.locator("tr", has_text="P.808").locator("td[data-name=change]").all_inner_texts()
    assert len(changes) == 3 and all("WER" in change for change in changes)
    assert "WER" in page.locator("#summary article", has_text="Generation raises quality").inner_text()
