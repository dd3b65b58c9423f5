"""A trial as a card to listen to: its references, and each system's output with its values and words."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tse_bench.contracts.tables import Cell, Number
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results

from ...formats.main_metrics import select_main_metrics
from ..media import Media
from ..quality import attach_wer, describe_wer, get_wer_metric, needs_wer
from ..tables import format_cell
from ..tags import describe_tag, is_descriptive_tag
from .audio_previews import AudioPreview, store_previews
from .speaker_switches import Badge, build_switch_badge
from .transcript_diff import AlignmentChunk, Transcripts, align_transcripts


@dataclass
class Track:
    """One clip of a card. It has no `preview` if the workspace lacks its audio."""

    name: str
    digest: str | None
    words: list[AlignmentChunk]
    facts: dict[str, str] = field(default_factory=dict)
    badge: Badge | None = None
    failure: str | None = None
    preview: AudioPreview | None = None
    uses_mixture_clock: bool = True
    """Whether it shares the mixture's playback position, as all but the enrollment do."""
    role: str = ""
    """Its part in the card's `finding`, such as "Before"."""


@dataclass
class Card:
    trial: str
    tags: dict[str, str]
    references: list[Track]
    outputs: list[Track]
    finding: str = ""
    """A sentence on why the trial is shown."""

    @property
    def seconds(self) -> float:
        """The duration that fills the card's width in every track. It is 0 for a card without audio."""
        tracks = self.references + self.outputs
        return max((track.preview.seconds for track in tracks if track.preview and track.uses_mixture_clock), default=0)


def build_trial_cards(
    results: Results,
    runs: Sequence[StoredRun],
    trials: Sequence[str],
    media: Media,
    *,
    metrics: Sequence[str] = (),
    first_candidates: bool = False,
) -> list[Card]:
    """Build a card for each trial, for the macro `render_card` of `macros/listening.html`.

    Args:
        results: The workspace.
        runs: The systems to show, in order. They must belong to one board.
        trials: The ids of the trials, in order. Those that the board lacks are left out.
        media: Where the audio and the spectrograms are stored.
        metrics: The values to show for each output. The default is the main metrics.
        first_candidates: Precede each output by its system's first candidate. It needs `wrong-speaker`.
    """
    if not trials:
        return []
    run_ids = list({run.run for run in runs} | {metric.run for run in runs for metric in run.metrics.values()})
    condition = "run IN (SELECT unnest($runs)) AND trial IN (SELECT unnest($trials))"
    parameters: Any = {"runs": run_ids, "trials": list(trials)}
    with results.open_connection():
        trial_rows = results.query(
            "FROM trials WHERE suite = ? AND trial IN (SELECT unnest(?))", [runs[0].suite, list(trials)]
        )
        outputs = {
            (row["run"], row["trial"]): row for row in results.query(f"FROM outputs WHERE {condition}", parameters)
        }
        scores = {
            (row["run"], row["trial"], row["metric"]): row["value"]
            for row in results.query(f"SELECT run, trial, metric, value FROM scores WHERE {condition}", parameters)
        }
        transcripts = Transcripts(results, runs, trials)
    visible_metrics = metrics or select_main_metrics(metric.column for run in runs for metric in run.metrics.values())

    cards = []
    for trial in sorted(trial_rows, key=lambda row: trials.index(row["trial"])):
        trial_id = trial["trial"]
        tags = dict(describe_tag(tag, text) for tag, text in trial["tags"].items() if text and is_descriptive_tag(tag))
        card = Card(trial_id, tags, [], [])
        card.references += _build_reference_tracks(trial, transcripts)
        for run in runs:
            if (run.run, trial_id) not in outputs:
                continue
            values = {
                metric: value
                for metric, stored_metric in run.metrics.items()
                if stored_metric.meaningful and (value := scores.get((stored_metric.run, trial_id, metric))) is not None
            }
            words = align_transcripts(transcripts.get_text("target", trial_id), transcripts.get_text(run.run, trial_id))
            if first_candidates:
                card.outputs.append(_build_first_candidate_track(results, run, trial_id))
            card.outputs.append(_build_output_track(run, outputs[run.run, trial_id], values, visible_metrics, words))
        _attach_previews(results, card.references + card.outputs, media)
        cards.append(card)
    return cards


def _build_reference_tracks(trial: Mapping[str, Any], transcripts: Transcripts) -> list[Track]:
    clips = {clip: trial[clip] for clip in ("enrollment", "mixture", "target", "interferer")}
    clips |= {f"interferer {number}": digest for number, digest in enumerate(trial["other_interferers"] or [], 2)}
    return [
        Track(
            clip.capitalize(),
            digest,
            align_transcripts(None, transcripts.get_text(clip.replace(" ", ""), trial["trial"])),
            uses_mixture_clock=clip != "enrollment",
        )
        for clip, digest in clips.items()
        if digest
    ]


def _build_first_candidate_track(results: Results, run: StoredRun, trial: str) -> Track:
    query = "SELECT arg_min(audio, position) AS audio FROM candidates WHERE run = ? AND trial = ?"
    [candidate] = results.query(query, [run.metrics["wrong-speaker"].run, trial])
    return Track("First candidate", candidate["audio"], [])


def _build_output_track(
    run: StoredRun,
    output: Mapping[str, Any],
    values: Mapping[str, float],
    visible_metrics: Collection[str],
    words: list[AlignmentChunk],
) -> Track:
    facts, wer_metric = {}, get_wer_metric(run)
    for name in visible_metrics:
        if name in values and not (metric := run.metrics[name]).is_rate:
            cell: Cell = Number(values[name])
            if needs_wer(run, metric):
                cell = attach_wer(cell, describe_wer(wer_metric, values.get(wer_metric.metric) if wer_metric else None))
            facts[metric.label] = format_cell(cell, metric)
    # Silence gets each metric's worst value, which must not be shown as a switch.
    badge = Badge("Silent") if output["silent"] else build_switch_badge(values)
    return Track(run.label, output["audio"], words, facts=facts, badge=badge, failure=output["failure"])


def _attach_previews(results: Results, tracks: Sequence[Track], media: Media) -> None:
    digests = dict.fromkeys(track.digest for track in tracks if track.digest)
    clips = {digest: clip for digest in digests if (clip := results.audio(digest)) is not None}
    previews = dict(zip(clips, store_previews(list(clips.values()), media), strict=True))
    for track in tracks:
        track.preview = previews.get(track.digest or "")
