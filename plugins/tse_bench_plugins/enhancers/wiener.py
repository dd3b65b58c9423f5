"""A classical Wiener filter: the baseline that a trained enhancer should beat."""

import numpy as np
from scipy.signal import ShortTimeFFT
from scipy.signal.windows import hann

from tse_bench import RATE, Audio, fit_length

from . import WienerOptions

FRAME_LENGTH = 512
NOISE_QUANTILE = 0.1  # fraction of each band's frames that are assumed to contain only noise
SMOOTHING = 0.9  # weight of the previous frame's signal-to-noise ratio


class Wiener:
    """It estimates each band's signal-to-noise ratio by Ephraim and Malah's decision-directed rule."""

    def __init__(self, options: WienerOptions) -> None:
        self._min_gain = 10 ** (-options.depth / 20)
        self._transform = ShortTimeFFT(hann(FRAME_LENGTH, sym=False), FRAME_LENGTH // 4, RATE)

    def enhance(self, audio: Audio) -> Audio:
        padded = fit_length(audio, max(len(audio), FRAME_LENGTH))
        spectra = self._transform.stft(padded)
        power = np.abs(spectra) ** 2
        # The power of noise in one band is exponentially distributed, so a low quantile gives its mean.
        noise = np.quantile(power, NOISE_QUANTILE, axis=1, keepdims=True) / -np.log1p(-NOISE_QUANTILE)
        previous_snr = np.zeros(len(spectra))
        for frame, posterior_snr in enumerate((power / (noise + 1e-20)).T):
            prior_snr = SMOOTHING * previous_snr + (1 - SMOOTHING) * np.maximum(posterior_snr - 1, 0)
            gain = np.maximum(prior_snr / (1 + prior_snr), self._min_gain)
            spectra[:, frame] *= gain
            previous_snr = gain**2 * posterior_snr
        return self._transform.istft(spectra, k1=len(padded))[: len(audio)].astype(np.float32)
