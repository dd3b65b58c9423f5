"""The warning on a DC offset, which SDR counts as distortion and which moves the quality judges."""

from tse_bench import Audio, Measurement

MAX_RELATIVE_OFFSET = 0.1
"""Of the standard deviation. docs/metrics.md has its measured effect on DNSMOS."""


def has_dc_offset(audio: Audio) -> bool:
    """Whether the mean of `audio` is large enough to move a quality judge."""
    return bool(abs(audio.mean()) > MAX_RELATIVE_OFFSET * audio.std())


def flag_dc_offset(value: float) -> Measurement:
    """Return `value` with the warning."""
    warning = "the output has a DC offset, which changes the score; subtract its mean"
    return Measurement(value, warning=warning, warning_kind="dc-offset")
