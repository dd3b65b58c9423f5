"""Slaney's mel filters, as librosa and Whisper use them."""

import numpy as np
from numpy.typing import NDArray

from tse_bench import RATE


def build_mel_filters(fft_size: int, band_count: int, rate: int = RATE) -> NDArray[np.float32]:
    """Return a (bins, `band_count`) matrix for an FFT of `fft_size` points at the sample rate `rate`.

    The filters are triangles of unit area, from 0 Hz to half the rate.
    """
    hertz_per_mel = 200 / 3  # below 1 kHz
    log_hertz_per_mel = np.log(6.4) / 27  # above 1 kHz
    mels = np.linspace(0, 15 + np.log(rate / 2000) / log_hertz_per_mel, band_count + 2)
    edges = np.where(mels < 15, hertz_per_mel * mels, 1000 * np.exp(log_hertz_per_mel * (mels - 15)))
    bin_frequencies = np.fft.rfftfreq(fft_size, 1 / rate)[:, None]
    widths = np.diff(edges)
    rising_slopes = (bin_frequencies - edges[:-2]) / widths[:-1]
    falling_slopes = (edges[2:] - bin_frequencies) / widths[1:]
    triangles = np.minimum(rising_slopes, falling_slopes).clip(0)
    return (triangles * 2 / (edges[2:] - edges[:-2])).astype(np.float32)
