"""One of SepFormer's two talkers as a candidate, so that a recipe can pool it with other extractors' estimates."""

from tse_bench import RATE, Audio, fit_length
from tse_bench.audio.lru_cache import AudioLru
from tse_bench.audio.samples import normalise_extreme_level, resample

from ..dsp.peak import normalise_peak
from ..models.checkpoints import load_shared
from ..separators import SEPFORMER_RATE
from ..separators.sepformer import Sepformer
from . import SepformerTalkerOptions


class SepformerTalker:
    def __init__(self, options: SepformerTalkerOptions, device: str) -> None:
        self._source = options.source
        self._separator = load_shared(
            (_CachedSepformer, options.weights.digest, device), lambda: _CachedSepformer(options, device)
        )

    def extract(self, mixture: Audio, enrollment: Audio) -> Audio:
        talker = resample(self._separator.separate(mixture)[self._source], SEPFORMER_RATE)
        return fit_length(normalise_peak(talker), len(mixture))


class _CachedSepformer:
    """The extractors of the two talkers share one network, and one pass over each mixture."""

    def __init__(self, options: SepformerTalkerOptions, device: str) -> None:
        self._network, self._cache = Sepformer(options, device), AudioLru[list[Audio]]()

    def separate(self, mixture: Audio) -> list[Audio]:
        return self._cache.get(
            mixture,
            lambda audio: self._network.separate_unscaled(
                resample(normalise_extreme_level(audio), RATE, SEPFORMER_RATE)
            ),
        )
