"""The trials of the diagnosis suite. The report identifies them only by their tags `axis` and `level`."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from tse_bench import RATE, Audio, LazyAudio, Source, Suite, Trial
from tse_bench.errors import format_count

from ..librimix.babble import build_babble_sources, select_babble
from ..librimix.controlled import SNRS
from ..librimix.corpus import Corpus
from ..librispeech import get_speaker_id
from ..sources import draw_integer
from . import DEFAULT_MIXTURE_COUNT, DiagnoseOptions, transforms

ENROLLMENT_SECONDS = (1, 2, 4)
OTHER_ENROLLMENT_COUNT = 3
ENROLLMENT_SNR = 5
TARGET_LEVELS = (-10, -5, 0, 5, 10)
OVERLAPS = (0, 25, 50, 75)

METRICS = (
    "wrong-speaker",
    "si-sdr",
    "wrong-stretches",
    "false-rejection",
    "false-alarm",
    "suppression",
    "talker-similarity",
)
RESYNTHESIS_METRICS = ("a-sw", "c-sw")
# Fingerprints of the default sample of the published lists.
FINGERPRINTS = {"dev": "470d6581b275c45a12b4ecdc040242a9", "test": "1bd4f042af7ffd48d80ea309fcb341a5"}
NOTE = "A mean over this suite mixes all its conditions. To see each, use `tse-bench diagnose`."

Talker = tuple[str, int]  # a mixture id, and a talker index in that mixture


def build_suite(options: DiagnoseOptions) -> Suite:
    """Build a suite from a seeded sample of mixtures, with one target each. A smaller sample is a prefix."""
    corpus = Corpus(options.data, options.split)
    occurrences: dict[str, list[Talker]] = {}
    for mixture_id in corpus.mixture_ids:
        for index, utterance in enumerate(mixture_id.split("_")):
            occurrences.setdefault(get_speaker_id(utterance), []).append((mixture_id, index))

    def has_long_enrollment(talker: Talker) -> bool:
        enrolled = corpus.find_enrolled_talker(talker[0], _get_utterance_id(talker))
        return enrolled is not None and _is_long_enrollment(corpus, enrolled)

    shuffled_ids = sorted(corpus.mixture_ids, key=lambda mixture_id: draw_integer(mixture_id, "diagnose"))
    targets = [(mixture_id, draw_integer(mixture_id, "target") % 2) for mixture_id in shuffled_ids]
    selected_targets = list(islice(_iterate_preferred_first(has_long_enrollment, targets), options.mixtures))
    trials: list[Trial] = []
    for target in selected_targets:
        trials += _generate_trials(corpus, target, occurrences[get_speaker_id(_get_utterance_id(target))])
    is_default = len(selected_targets) == DEFAULT_MIXTURE_COUNT
    suite = corpus.build_suite(
        "diagnose",
        trials,
        variant=None if is_default else format_count(len(selected_targets), "mixture"),
        note=NOTE,
        fingerprint=FINGERPRINTS.get(corpus.split) if is_default else None,
    )
    return suite.model_copy(update={"metrics": METRICS, "resynthesis_metrics": RESYNTHESIS_METRICS})


def _generate_trials(corpus: Corpus, talker: Talker, occurrences: list[Talker]) -> Iterator[Trial]:
    """Yield the `libri2mix-clean` trial whose target is `talker`, then each variation of it."""
    mixture_id, index = talker
    target, interferer = corpus.get_talkers(mixture_id)[index], corpus.get_talkers(mixture_id)[1 - index]
    enrollment, tags = corpus.get_enrollment(mixture_id, _get_utterance_id(talker)), corpus.get_tags(mixture_id, index)
    unchanged = {
        "mixture": corpus.get_clean_mixture(mixture_id),
        "enrollment": enrollment,
        "target": target,
        "interferer": interferer,
    }

    def build_trial(axis: str, level: object, **overrides: Any) -> Trial:
        return Trial(
            id=f"diagnose_{corpus.split}:{mixture_id}:{tags['speaker']}:{axis}:{level}",
            group=mixture_id,
            tags={"axis": axis, "level": str(level)} | tags,
            **unchanged | overrides,
        )

    def build_remix_sources(function: Callable[..., Audio], *arguments: Hashable) -> dict[str, Source]:
        clips = enumerate(("mixture", "target", "interferer"))
        return {clip: LazyAudio(function, (target, interferer, *arguments, clip_index)) for clip_index, clip in clips}

    yield build_trial("unchanged", "unchanged")
    for seconds in ENROLLMENT_SECONDS:
        truncated = LazyAudio(transforms.truncate_enrollment, (enrollment, seconds))
        yield build_trial("enrollment-length", seconds, enrollment=truncated)
    other_enrollments = islice(_iterate_other_enrollments(corpus, talker, occurrences), OTHER_ENROLLMENT_COUNT)
    for number, other_enrollment in enumerate(other_enrollments, start=2):
        yield build_trial("enrollment-choice", number, enrollment=other_enrollment)

    interferer_enrollment = corpus.get_enrollment(mixture_id, _get_utterance_id((mixture_id, 1 - index)))
    for level, degraded in {
        "babble": LazyAudio(transforms.add_babble, (enrollment, select_babble(corpus, mixture_id), ENROLLMENT_SNR)),
        "telephone": LazyAudio(transforms.apply_telephone_filter, (enrollment,)),
        "interferer": LazyAudio(transforms.add_talker, (enrollment, interferer_enrollment, ENROLLMENT_SNR)),
    }.items():
        yield build_trial("enrollment-quality", level, enrollment=degraded)

    for decibels in TARGET_LEVELS:
        yield build_trial("target-level", decibels, **build_remix_sources(transforms.render_at_target_level, decibels))
    for snr in SNRS:
        mixture, *talkers = build_babble_sources(corpus, mixture_id, snr)
        yield build_trial("babble", snr, mixture=mixture, target=talkers[index], interferer=talkers[1 - index])
    delayed_index = draw_integer(mixture_id, "late talker") % 2
    for percent in OVERLAPS:
        sources = build_remix_sources(transforms.render_with_overlap, percent, delayed_index)
        yield build_trial("overlap", percent, **sources)
    yield build_trial("presence", "alone", mixture=target, interferer=None)
    yield build_trial("presence", "absent", mixture=interferer, target=None, target_absent=True)


def _iterate_other_enrollments(corpus: Corpus, target: Talker, occurrences: list[Talker]) -> Iterator[Source]:
    """Yield further recordings of the speaker. Like the standard enrollment, each is a talker of another mixture."""
    mixture_id, utterance = target[0], _get_utterance_id(target)
    enrolled = corpus.find_enrolled_talker(mixture_id, utterance)
    used_utterances = {
        utterance,
        _get_utterance_id(enrolled) if enrolled else corpus.librispeech.find_other_recording(utterance).stem,
    }
    shuffled = sorted(occurrences, key=lambda talker: draw_integer(talker[0], f"enrollment for {mixture_id}"))
    for other_mixture_id, index in _iterate_preferred_first(partial(_is_long_enrollment, corpus), shuffled):
        if (candidate := _get_utterance_id((other_mixture_id, index))) not in used_utterances:
            used_utterances.add(candidate)
            yield corpus.get_talkers(other_mixture_id)[index]


def _get_utterance_id(talker: Talker) -> str:
    return talker[0].split("_")[talker[1]]


def _is_long_enrollment(corpus: Corpus, talker: Talker) -> bool:
    """Whether the audio of `talker` is longer than each of `ENROLLMENT_SECONDS`."""
    return corpus.read_length(talker[0]) > max(ENROLLMENT_SECONDS) * RATE


def _iterate_preferred_first[Item](is_preferred: Callable[[Item], bool], items: Iterable[Item]) -> Iterator[Item]:
    """Yield the preferred `items`, then the others, each in their order. `is_preferred` is evaluated lazily."""
    deferred_items = []
    for item in items:
        if is_preferred(item):
            yield item
        else:
            deferred_items.append(item)
    yield from deferred_items
