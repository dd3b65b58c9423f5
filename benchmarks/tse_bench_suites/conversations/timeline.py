"""Planning who speaks when. Only integers are used, so a timeline is the same on any machine."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from tse_bench import RATE

from ..sources import draw_integer

MILLISECOND = RATE // 1000
EDGE_SILENCE = 400 * MILLISECOND
"""The typical silence at each end of a LibriSpeech utterance. Offsets refer to the speech between the two."""
MAX_TURN_LENGTH = 8 * RATE

# From the end of one talker's speech to the start of the other's. Each value is equally likely; negative ones overlap.
TRANSITION_OFFSETS_MS = (-2000, -1200, -700, -400, -200, 0, 100, 200, 200, 300, 400, 600, 900, 1400, 2500)


class Turn(NamedTuple):
    """A whole utterance at its position in a conversation, in samples."""

    utterance: str
    start: int
    length: int

    @property
    def speech_span(self) -> range:
        return range(self.start + EDGE_SILENCE, self.start + self.length - EDGE_SILENCE)


class SeededSampler:
    """A sequence of random choices that depends only on `seed`."""

    def __init__(self, seed: str) -> None:
        self._numbers: Iterator[int] = (draw_integer(seed, f"conversation {index}") for index in count())

    def choose_item[Item](self, items: Sequence[Item]) -> Item:
        return items[next(self._numbers) % len(items)]


def plan_turns(
    sampler: SeededSampler, utterance_lengths: Sequence[Mapping[str, int]], total_length: int
) -> list[list[Turn]]:
    """Fill `total_length` samples with two talkers' turns, and return each talker's.

    `utterance_lengths` gives each talker's utterances, none of which is used twice. In half of the conversations the
    first talker dominates: the second takes one turn for every three of the first.
    """
    talker_pattern = sampler.choose_item([(0, 1), (0, 1, 0, 0)])
    unused = [
        {utterance: length for utterance, length in lengths.items() if length <= MAX_TURN_LENGTH}
        for lengths in utterance_lengths
    ]
    turns: list[list[Turn]] = [[], []]
    speech_end = 0
    for turn_index in count():
        talker = talker_pattern[turn_index % len(talker_pattern)]
        offset = sampler.choose_item(TRANSITION_OFFSETS_MS) * MILLISECOND
        previous_end = turns[talker][-1].start + turns[talker][-1].length if turns[talker] else 0
        start = max(speech_end + offset - EDGE_SILENCE, previous_end)
        fitting = [utterance for utterance, length in unused[talker].items() if start + length <= total_length]
        if not fitting:
            break
        utterance = sampler.choose_item(fitting)
        turns[talker].append(Turn(utterance, start, unused[talker].pop(utterance)))
        speech_end = max(speech_end, turns[talker][-1].speech_span.stop)
    return turns


def count_speech_samples(turns: Sequence[Turn]) -> int:
    return sum(len(turn.speech_span) for turn in turns)


def count_overlapping_samples(first_turns: Sequence[Turn], second_turns: Sequence[Turn]) -> int:
    """The number of samples in which both talkers speak."""
    return sum(
        len(range(max(first.start, second.start), min(first.stop, second.stop)))
        for first in (turn.speech_span for turn in first_turns)
        for second in (turn.speech_span for turn in second_turns)
    )
