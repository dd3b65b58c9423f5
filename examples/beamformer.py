"""A delay-and-sum beamformer for a line of four microphones, steered by the cue `azimuth`."""

import numpy as np

import tse_bench

MICROPHONE_POSITIONS = np.array([0.0, 0.15, 0.3, 0.45])  # in metres
SPEED_OF_SOUND = 343  # in metres per second


def compute_delays(azimuth):
    """Return a plane wave's arrival time at each microphone. `azimuth` is in degrees from the array's axis."""
    return -MICROPHONE_POSITIONS * np.cos(np.radians(azimuth)) / SPEED_OF_SOUND


def apply_delays(audio, delays):
    """Return one channel for each of `delays`, which are in seconds and may be fractions of a sample."""
    length = audio.shape[-1]
    phases = np.exp(-2j * np.pi * np.outer(delays, np.fft.rfftfreq(2 * length, 1 / tse_bench.RATE)))
    return np.fft.irfft(np.fft.rfft(audio, 2 * length) * phases)[:, :length]


class DelayAndSum:
    def extract(self, mixture, enrollment, azimuth, reference_index):  # mixture: (channels, samples)
        delays = compute_delays(azimuth)
        return apply_delays(mixture, delays[reference_index] - delays).mean(axis=0)


@tse_bench.hookimpl
def register_extractors(register):
    register("delay-and-sum", DelayAndSum, cues=["azimuth", "reference_index"], channels="all")
