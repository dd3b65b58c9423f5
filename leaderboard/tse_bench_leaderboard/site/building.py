"""Building the whole site: its pages and their template variables."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tse_bench import Bench, InputError

from . import claims
from .board_selection import select_boards
from .boards import SiteBoard
from .descriptions import Descriptions
from .listening.rules import CARDS_PER_RULE, MAX_SYSTEMS, apply_rules
from .listening.wer_audit import build_audit
from .pages import Pages
from .ranking import build_ranking_section
from .systems import build_profiles
from .trials import store_trial_data

PAGES = {
    "index": "Leaderboard",
    "systems": "Systems",
    "trials": "Trials",
    "listen": "Listen",
    "claims": "Claims",
    "audit": "Audit",
    "about": "About",
}


@dataclass(frozen=True)
class Site:
    """The template variable `site`, which all pages share."""

    boards: list[SiteBoard]
    repository: str | None
    filters: list[str]
    """A sentence for each active filter."""
    descriptions: Descriptions
    system_pages: Mapping[str, str]
    """The URL of each system's page, by its label."""

    pages = PAGES


def write_site(bench: Bench, directory: Path, *, repository: str | None = None, **filters: Any) -> Path:
    """Write the site over any earlier build, and return the path of its front page.

    Args:
        bench: The workspace, and the plugins whose summaries explain the systems and metrics.
        directory: The output directory.
        repository: The URL of the repository that has the code and takes submissions.
        filters: What to show, as for `Bench.leaderboard`. Every page names the filters that are used.
    """
    if repository and not (urlsplit(repository).scheme in ("http", "https") and urlsplit(repository).netloc):
        raise InputError(f"repository must be a web address that starts with https://, got '{repository}'.")
    results, where = bench.results, filters.get("where") or {}
    stored_boards = bench.leaderboard(**filters)
    panels = {(run.suite_name, run.split, run.panel) for run in (board.first_run for board in stored_boards)}
    panel_counts = Counter((suite_name, split) for suite_name, split, _ in panels)
    site_boards = [
        SiteBoard(results, board, where, panel_counts[board.first_run.suite_name, board.first_run.split] > 1)
        for board in stored_boards
    ]
    selected_boards = select_boards(results, site_boards)
    boards = [board for board in selected_boards if not board.is_diagnosis]
    # A diagnosis needs all its trials, and a smaller one would lose findings.
    diagnoses = [size for board in selected_boards if board.is_diagnosis and not where for size in board.all_sizes]
    with Pages(directory, stale_pattern="system-*.html") as pages, results.open_connection():
        profiles = build_profiles(boards + diagnoses, pages.media)
        site = Site(
            boards=boards,
            repository=repository,
            filters=_describe_filters(filters),
            descriptions=Descriptions(bench),
            system_pages={profile.label: profile.page for profile in profiles},
        )
        evaluated_boards = claims.evaluate_boards(bench, boards)
        selections = [(board, apply_rules(board, pages.media)) for board in boards]
        trial_boards = [size for board in boards for size in reversed(board.all_sizes)] + diagnoses
        variables_by_page: dict[str, dict[str, Any]] = {
            "index": {"sections": [(board, build_ranking_section(bench, board, pages.media)) for board in boards]},
            "systems": {"systems": profiles},
            "trials": {"data": [store_trial_data(board, pages.media) for board in trial_boards]},
            "listen": {
                "sections": _move_empty_last(
                    selections, lambda content: any(selection.has_audio for selection in content)
                ),
                "cards": [card for _, content in selections for selection in content for card in selection.cards],
                "cards_per_rule": CARDS_PER_RULE,
                "max_systems": MAX_SYSTEMS,
            },
            "claims": {
                "sections": _move_empty_last(evaluated_boards, lambda content: content.tables or content.pool_tables),
                "summaries": claims.summarise_claims(evaluated_boards),
            },
            "audit": {"sections": _move_empty_last([(board, build_audit(board)) for board in boards], bool)},
            "about": {},
        }
        for page, title in PAGES.items():
            pages.add_page(f"{page}.html", f"{page}.html", title=title, site=site, page=page, **variables_by_page[page])
        for profile in profiles:
            pages.add_page(profile.page, "system.html", title=profile.label, site=site, page="systems", system=profile)
    return directory / "index.html"


def _move_empty_last[Content](
    sections: Sequence[tuple[SiteBoard, Content]], has_content: Callable[[Content], object]
) -> list[tuple[SiteBoard, Content]]:
    """Move the `sections` for which `has_content` is false to the end."""
    return sorted(sections, key=lambda section: not has_content(section[1]))


def _describe_filters(filters: Mapping[str, Any]) -> list[str]:
    where = " and ".join(f"{tag} = {value}" for tag, value in (filters.get("where") or {}).items())
    sentences = [
        ("Every page uses only the trials with {}. Diagnoses and boards without such trials are left out.", where),
        ("Only these systems are shown: {}.", ", ".join(filters.get("systems") or ())),
        (
            "The tables show only these metrics: {}. The claims, the audit and the choice of trials to listen to "
            "use all that are stored.",
            ", ".join(filters.get("metrics") or ()),
        ),
        ("Only the suite {} is shown.", filters.get("suite")),
        ("Only the split {} is shown.", filters.get("split")),
        ("Only the judges {} are shown.", filters.get("judges")),
    ]
    return [sentence.format(value) for sentence, value in sentences if value]
