"""DNSMOS, on the models in Microsoft's `speechmos` wheel, with the same windows as Microsoft's own code."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tse_bench import RATE, Audio

from ..dsp.mel import build_mel_filters
from ..runtime.onnx import open_packaged_session

WINDOW_SECONDS = 9.01
WINDOW_SAMPLES = 144_160
FFT_SIZE = 321
HOP_SIZE = 160


class P808:
    """Predicts the overall quality that listeners would give in an ITU-T P.808 test."""

    def __init__(self) -> None:
        self._session = _open_model("model_v8.onnx")
        self._mel_filters = build_mel_filters(FFT_SIZE, 120)
        # A 321-point DFT is faster as one matrix product than as an FFT.
        dft_basis = np.fft.rfft(np.diag(np.hanning(FFT_SIZE + 1)[:-1]))
        self._dft_matrix = np.hstack([dft_basis.real, dft_basis.imag]).astype(np.float32)

    def judge(self, clips: list[Audio]) -> list[float]:
        return [float(np.mean([self._score_window(window) for window in _iterate_windows(clip)])) for clip in clips]

    def _score_window(self, window: Audio) -> float:
        padded = np.pad(window[:-HOP_SIZE], FFT_SIZE // 2)
        frames = np.ascontiguousarray(sliding_window_view(padded, FFT_SIZE)[::HOP_SIZE])
        real_power, imaginary_power = np.hsplit(np.square(frames @ self._dft_matrix), 2)
        mel_db = 10 * np.log10(((real_power + imaginary_power) @ self._mel_filters).clip(1e-10))
        features = ((mel_db - mel_db.max()).clip(-80) + 40) / 40
        return self._session.run(None, {"input_1": features[None]})[0].item()


class P835:
    """Predicts the three scores of an ITU-T P.835 test: the speech, the background, and both together."""

    # Microsoft's mappings from raw outputs to opinion scores.
    POLYNOMIALS = {
        "signal": (-0.08397278, 1.22083953, 0.0052439),
        "background": (-0.13166888, 1.60915514, -0.39604546),
        "overall": (-0.06766283, 1.11546468, 0.04602535),
    }

    def __init__(self) -> None:
        self._session = _open_model("sig_bak_ovr.onnx")

    def judge(self, clips: list[Audio]) -> list[dict[str, float]]:
        return [self._score_clip(clip) for clip in clips]

    def _score_clip(self, clip: Audio) -> dict[str, float]:
        raw_scores = np.vstack(
            [self._session.run(None, {"input_1": window[None]})[0] for window in _iterate_windows(clip)]
        )
        mappings = zip(self.POLYNOMIALS.items(), raw_scores.T, strict=True)
        return {name: float(np.polyval(polynomial, values).mean()) for (name, polynomial), values in mappings}


def _open_model(file_name: str) -> Any:
    return open_packaged_session("speechmos", f"speechmos/dnsmos_models/{file_name}")


def _iterate_windows(clip: Audio) -> Iterator[Audio]:
    """Yield one window per second of `clip`, which is first doubled until it fills a window.

    Microsoft's code skips a window whose end is rounded one sample short, as those from second 7 to 23 are. Published
    scores come from that code, so this skips them too.
    """
    while len(clip) < WINDOW_SAMPLES:
        clip = np.tile(clip, 2)
    for second in range(max(1, len(clip) // RATE - 9)):
        window = clip[second * RATE : int((second + WINDOW_SECONDS) * RATE)]
        if len(window) == WINDOW_SAMPLES:
            yield window
