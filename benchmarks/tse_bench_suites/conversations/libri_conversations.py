"""The suite `libri-conversations`: two LibriSpeech readers take turns, sometimes with a bystander or babble."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tse_bench import RATE, Download, InputError, LazyAudio, Suite, Trial

from .. import librispeech
from ..librimix.babble import BABBLE_TALKER_COUNT, Babble
from ..sources import count_samples
from . import METRICS, ConversationOptions
from .mixing import render_clip
from .timeline import (
    MAX_TURN_LENGTH,
    SeededSampler,
    Turn,
    count_overlapping_samples,
    count_speech_samples,
    plan_turns,
)

CONVERSATION_SECONDS = (30,) * 96 + (300,) * 2
FINGERPRINTS = {"dev": "892e36c698da5665c3a8668bb53e2797", "test": "28a42d1341772e8cc667d1d502351b0a"}

ENROLLMENT_LENGTHS = range(4 * RATE, 12 * RATE)
TALKER_RMS_STEPS = (1100, 1300, 1550, 1850, 2200)  # 6 dB from the lowest to the highest
BYSTANDER_RMS_STEPS = 500  # 10 dB below the median talker
BACKGROUNDS = ("none", "none", "none", "bystander", "babble")

# The female speakers of dev-clean and test-clean, by LibriMix's metadata.
FEMALE_SPEAKERS = frozenset(
    """
    84 121 237 1221 1284 1462 1580 1673 1919 1988 1993 1995 2035 2094 2277 2412 2961 3081 3536 3570 3575 3576 3729
    3853 4446 4507 4970 4992 5142 5338 5683 5895 6313 6319 6345 6829 7850 8463 8555 8842
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Conversation:
    name: str
    length: int
    speakers: list[str]  # the two talkers, then any bystander
    turns: list[list[Turn]]  # in the order of `speakers`
    rms_steps: list[int]  # likewise
    background: str
    babble: Babble
    absent_speaker: str


def list_downloads(split: str) -> list[Download]:
    return [librispeech.get_download(split)]


def build_suite(options: ConversationOptions) -> Suite:
    """Each talker of each conversation is the target once. Every second conversation also has an absent target."""
    corpus = librispeech.DataDirectory(options.data, options.split).open_librispeech()
    builder = _TrialBuilder(corpus)
    trials: list[Trial] = []
    for index, seconds in enumerate(CONVERSATION_SECONDS):
        conversation = builder.plan_conversation(f"conversation_{options.split}:{index:03}", seconds * RATE)
        trials += builder.build_trials(conversation, with_absent_target=index % 2 == 1)
    return Suite(
        name="libri-conversations",
        split=options.split,
        trials=trials,
        fingerprint=FINGERPRINTS.get(options.split),
        metrics=METRICS,
    )


class _TrialBuilder:
    def __init__(self, corpus: librispeech.LibriSpeech) -> None:
        self._corpus = corpus
        self._lengths: dict[str, dict[str, int]] = {}  # by speaker and utterance
        for utterance in corpus.list_utterances():
            speaker_lengths = self._lengths.setdefault(librispeech.get_speaker_id(utterance), {})
            speaker_lengths[utterance] = count_samples(corpus.get_path(utterance))

    def plan_conversation(self, name: str, length: int) -> Conversation:
        sampler = SeededSampler(name)
        # A talker needs short utterances for three quarters of the conversation.
        speakers = self._choose_speakers(sampler, 2, min_turn_samples=length * 3 // 4, excluded=[])
        turns = plan_turns(sampler, [self._lengths[speaker] for speaker in speakers], length)
        rms_steps = [sampler.choose_item(TALKER_RMS_STEPS) for _ in speakers]
        background = sampler.choose_item(BACKGROUNDS)
        absent_speaker, *others = self._choose_speakers(sampler, 1 + BABBLE_TALKER_COUNT, 0, excluded=speakers)
        other_utterances = [sampler.choose_item(list(self._lengths[speaker])) for speaker in others]
        babble: Babble = ()
        if background == "babble":
            babble = tuple(
                (self._corpus.get_path(utterance), sampler.choose_item(range(length))) for utterance in other_utterances
            )
        elif background == "bystander":
            lengths = self._lengths[others[0]]
            utterance = sampler.choose_item([name for name in lengths if lengths[name] < length // 2])
            start = sampler.choose_item(range(length - lengths[utterance]))
            speakers.append(others[0])
            turns.append([Turn(utterance, start, lengths[utterance])])
            rms_steps.append(BYSTANDER_RMS_STEPS)
        return Conversation(
            name=name,
            length=length,
            speakers=speakers,
            turns=turns,
            rms_steps=rms_steps,
            background=background,
            babble=babble,
            absent_speaker=absent_speaker,
        )

    def build_trials(self, conversation: Conversation, *, with_absent_target: bool) -> Iterator[Trial]:
        tracks = tuple(
            (tuple((self._corpus.get_path(turn.utterance), turn.start) for turn in turns), rms_steps)
            for turns, rms_steps in zip(conversation.turns, conversation.rms_steps, strict=True)
        )
        mixture, *talker_sources = (
            LazyAudio(render_clip, (tracks, conversation.babble, conversation.length, clip_index))
            for clip_index in range(1 + len(tracks))
        )
        sources = dict(zip(conversation.speakers, talker_sources, strict=True))
        texts = {
            speaker: " ".join(self._corpus.read_transcript(turn.utterance) for turn in turns)
            for speaker, turns in zip(conversation.speakers, conversation.turns, strict=True)
        }
        targets = conversation.speakers[:2] + ([conversation.absent_speaker] if with_absent_target else [])
        for target in targets:
            interferers = [speaker for speaker in conversation.speakers if speaker != target]
            text_tags = {
                f"interferer{number}_text": texts[speaker] for number, speaker in enumerate(interferers[1:], 2)
            }
            yield Trial(
                id=f"{conversation.name}:{target}",
                mixture=mixture,
                enrollment=self._corpus.get_path(self._choose_enrollment(conversation, target)),
                target=sources.get(target),
                interferer=sources[interferers[0]],
                other_interferers=tuple(sources[speaker] for speaker in interferers[1:]),
                target_absent=target not in sources,
                text=texts.get(target),
                tags=_build_tags(conversation, target) | {"interferer_text": texts[interferers[0]]} | text_tags,
            )

    def _choose_speakers(
        self, sampler: SeededSampler, speaker_count: int, min_turn_samples: int, excluded: list[str]
    ) -> list[str]:
        eligible = [
            speaker
            for speaker, lengths in self._lengths.items()
            if speaker not in excluded
            and sum(length for length in lengths.values() if length <= MAX_TURN_LENGTH) >= min_turn_samples
        ]
        if len(eligible) < speaker_count:
            raise InputError("libri-conversations needs a whole LibriSpeech subset; this one has too few utterances.")
        return [eligible.pop(sampler.choose_item(range(len(eligible)))) for _ in range(speaker_count)]

    def _choose_enrollment(self, conversation: Conversation, speaker: str) -> str:
        used = {turn.utterance for turns in conversation.turns for turn in turns}
        lengths = self._lengths[speaker]
        eligible = [name for name in lengths if name not in used and lengths[name] in ENROLLMENT_LENGTHS]
        if not eligible:
            raise InputError(f"Speaker {speaker} has no unused utterance of 4 to 12 s for {conversation.name}.")
        return SeededSampler(f"{conversation.name}:{speaker}").choose_item(eligible)


def _build_tags(conversation: Conversation, target: str) -> dict[str, str]:
    """Shares of the time are in percent, rounded up so that only none at all gives 0."""
    talkers = conversation.speakers[:2]
    target_turns = conversation.turns[talkers.index(target)] if target in talkers else []
    target_percent = 100 * count_speech_samples(target_turns) / conversation.length
    overlap_percent = 100 * count_overlapping_samples(*conversation.turns[:2]) / conversation.length
    sexes = [speaker in FEMALE_SPEAKERS for speaker in {target, *talkers}]
    return {
        "speaker": target,
        "seconds": str(conversation.length // RATE),
        "target_share": str(20 * math.ceil(target_percent / 20)),
        "overlap": str(5 * math.ceil(overlap_percent / 5)),
        "sexes": "same" if sexes.count(target in FEMALE_SPEAKERS) > 1 else "different",
        "background": conversation.background,
    }
