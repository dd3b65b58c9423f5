"""Reading all channels of mixtures, which only an extractor with `channels="all"` needs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._cache.file_cache import Cache, Clip
from ..audio.samples import Audio, load_channels
from ..contracts.suites import Source
from ..errors import InputError, format_count, format_list
from .sources import SourceReader


class Channels(NamedTuple):
    """A reference to all channels of a stored mixture, in the file's order."""

    clips: tuple[Clip, ...]
    reference_index: int

    def copy_samples(self, cache: Cache, rate: int) -> Audio:
        return np.stack([cache.get_shared_samples(clip, rate) for clip in self.clips])


def read_channels(sources: Mapping[str, Source], reader: SourceReader) -> dict[str, Channels]:
    """Store the mixtures `sources`, which are keyed by trial id. All must have the same channel count."""
    clips: dict[Source, tuple[Clip, ...]] = dict.fromkeys(sources.values(), ())
    with reader.progress.track_task("Reading all channels", len(clips), "mixtures"):
        for source in clips:
            clips[source] = tuple(reader.cache.put_audio(samples, rate) for samples, rate, _ in load_channels(source))
            reader.progress.advance(1)
    counts = {id_: len(clips[source]) for id_, source in sources.items()}
    if len(frequencies := Counter(counts.values())) > 1:
        [(expected, _)] = frequencies.most_common(1)
        lines = [f"{id_}: {format_count(count, 'channel')}" for id_, count in counts.items() if count != expected]
        raise InputError(format_list(f"The mixtures differ in their channel count; expected {expected}:", lines, 20))
    reference_index = 0 if 1 in frequencies else (reader.channel or 1) - 1
    return {id_: Channels(clips[source], reference_index) for id_, source in sources.items()}
