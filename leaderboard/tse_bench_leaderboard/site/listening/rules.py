"""The rules that select the trials of the site's listening page, and state on each card why it is shown."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tse_bench.errors import format_count
from tse_bench.results import StoredRun
from tse_bench.statistics import Floats

from ...analysis.candidate_pools import read_candidates
from ..boards import SiteBoard
from ..media import Media
from ..quality import get_wer_metric
from ..tables import format_signed, format_with_unit
from .cards import Card, build_trial_cards
from .speaker_switches import SWITCH_TESTS, SWITCHED

CARDS_PER_RULE = 2
MAX_SYSTEMS = 12
MAX_LINKS = 30


class Scoring(NamedTuple):
    """`scores` is positive for the matching trials. `build_card` takes the index of one."""

    scores: Floats
    build_card: Callable[[int], Card]


class SelectionRule(NamedTuple):
    """A trial selection rule. `score` returns None if the `requirement` is not met."""

    name: str
    description: str
    requirement: str
    score: Callable[[SiteBoard, Sequence[StoredRun], Media], Scoring | None]


@dataclass(frozen=True)
class RuleMatches:
    """A rule's matches on a board. `match_count` is None if the board does not meet its requirement."""

    rule: SelectionRule
    match_count: int | None
    cards: list[Card]
    other_ids: list[str]
    """The ids of the best matching trials that have no card under this rule."""

    @property
    def has_audio(self) -> bool:
        return any(card.seconds for card in self.cards)


def apply_rules(board: SiteBoard, media: Media) -> list[RuleMatches]:
    """Apply each rule to `board`. Its best matches from distinct mixtures get cards."""
    systems = [run for run in board.runs[:MAX_SYSTEMS] if run.system != "mixture" and not run.oracle]
    selections = []
    for rule in RULES:
        if (scoring := rule.score(board, systems, media)) is None:
            selections.append(RuleMatches(rule, None, [], []))
            continue
        scores = np.where(board.mask, np.nan_to_num(scoring.scores), 0)
        matching_indices = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
        card_by_mixture: dict[int, Card] = {}
        other_ids: list[str] = []
        for index in matching_indices:
            if len(card_by_mixture) < CARDS_PER_RULE and (mixture := board.trials.groups[index]) not in card_by_mixture:
                card_by_mixture[mixture] = scoring.build_card(index)
            elif len(other_ids) < MAX_LINKS:
                other_ids.append(board.trials.ids[index])
        selections.append(RuleMatches(rule, len(matching_indices), list(card_by_mixture.values()), other_ids))
    return selections


def _build_card(
    board: SiteBoard, runs: Sequence[StoredRun], index: int, media: Media, *, first_candidates: bool = False
) -> Card:
    trials, metrics = [board.trials.ids[index]], board.main_metrics
    [card] = build_trial_cards(board.results, runs, trials, media, metrics=metrics, first_candidates=first_candidates)
    return card


def _mark_repair(card: Card, finding: str) -> Card:
    """Mark the two outputs of `card` as before and after the repair that `finding` states."""
    card.finding = finding
    card.outputs[0].role, card.outputs[1].role = "Before", "After"
    return card


def _score_wrong_speaker(board: SiteBoard, systems: Sequence[StoredRun], media: Media) -> Scoring | None:
    shares = [
        np.equal(switch_values, SWITCHED).sum(0) / np.isfinite(switch_values).sum(0).clip(1)
        for run in systems
        if (switch_values := [values for name, (values, _) in board.values[run.run].items() if name in SWITCH_TESTS])
    ]
    if not shares:
        return None

    def build_card(index: int) -> Card:
        card = _build_card(board, board.runs[:MAX_SYSTEMS], index, media)
        count = sum(share[index] > 0 for share in shares)
        card.finding = f"A test finds the wrong speaker in {count} of {format_count(len(shares), 'output')}."
        return card

    # All disputed switches together weigh no more than one on which the tests agree.
    return Scoring(np.equal(shares, 1).sum(0) + np.mean(shares, axis=0), build_card)


def _score_selection_gain(board: SiteBoard, systems: Sequence[StoredRun], media: Media) -> Scoring | None:
    pools = [(run, candidates) for run in systems if (candidates := read_candidates(board.results, run))]
    gains = []
    for _, candidates in pools:
        margin = candidates.target - candidates.interferer
        selected_margins = candidates.select_values(margin)
        target_gain = candidates.select_values(candidates.target) - candidates.target[0]
        gains.append(np.where((margin[0] < 0) & (selected_margins > 0), target_gain, 0))
    if not gains:
        return None

    def build_card(index: int) -> Card:
        # A generator's output is not the selected candidate itself, so other systems win ties.
        run, candidates = pools[
            max(range(len(pools)), key=lambda pool: (gains[pool][index], not pools[pool][0].resynthesised))
        ]
        before, after = (
            format_signed(f"{values[index]:z.1f}")
            for values in (candidates.target[0], candidates.select_values(candidates.target))
        )
        finding = (
            f"The first candidate of {run.label} followed the wrong speaker. "
            f"Selecting another took SI-SDR from {before} dB to {after} dB."
        )
        return _mark_repair(_build_card(board, [run], index, media, first_candidates=True), finding)

    return Scoring(np.max(gains, axis=0), build_card)


def _score_grounding_gain(board: SiteBoard, systems: Sequence[StoredRun], media: Media) -> Scoring | None:
    wers = {run.run: board.values[run.run]["wer"][0] for run in systems if "wer" in run.metrics}
    pairs = [
        (free, grounded)
        for free, grounded in itertools.permutations([run for run in systems if run.run in wers], 2)
        if "grounding" in grounded.recipe
        and {key: part for key, part in grounded.recipe.items() if key != "grounding"} == free.recipe
    ]
    if not pairs:
        return None
    gains = np.nan_to_num([wers[free.run] - wers[grounded.run] for free, grounded in pairs])

    def build_card(index: int) -> Card:
        pair = pairs[gains[:, index].argmax()]
        before, after = (f"{format_with_unit(wers[run.run][index], run.metrics['wer'])} ({run.label})" for run in pair)
        return _mark_repair(_build_card(board, pair, index, media), f"Grounding cut WER from {before} to {after}.")

    return Scoring(gains.max(0), build_card)


def _score_total_wer(board: SiteBoard, systems: Sequence[StoredRun], media: Media) -> Scoring | None:
    measured = [(run, metric) for run in systems if (metric := run.metrics.get("wer") or get_wer_metric(run))]
    if not measured:
        return None
    wers = np.nan_to_num([board.values[run.run][metric.metric][0] for run, metric in measured])

    def build_card(index: int) -> Card:
        card = _build_card(board, board.runs[:MAX_SYSTEMS], index, media)
        run, metric = measured[wers[:, index].argmax()]
        card.finding = f"The highest {metric.label} is {format_with_unit(wers[:, index].max(), metric)} ({run.label})."
        return card

    return Scoring(wers.sum(0), build_card)


RULES = (
    SelectionRule(
        "Wrong speaker",
        "An output has the interferer’s waveform, voice or words.",
        "a system that was measured with wrong-speaker, a-sw or c-sw",
        _score_wrong_speaker,
    ),
    SelectionRule(
        "Repaired by candidate selection",
        "A system extracts several candidates and keeps one, which can undo a wrong speaker in the first.",
        "a system that selects among candidates, measured with wrong-speaker",
        _score_selection_gain,
    ),
    SelectionRule(
        "Repaired by grounding",
        "A generator speaks an extractor’s output anew. Grounding holds it close to that output.",
        "the WER of one generative system with and without grounding",
        _score_grounding_gain,
    ),
    SelectionRule(
        "Worst WER",
        "The highest word error rates, summed over the systems.",
        "a system that was measured with a WER metric",
        _score_total_wer,
    ),
)
