"""Trials' tags as pages show them."""

from tse_bench.results.trials import parse_tag_number

from .tables import format_signed

_ID_TAGS = ("mixture", "utterance", "speaker", "talker", "talker0")  # they only repeat a part of the trial's id
# The label and unit of each built-in tag whose name does not explain it.
_LABELS = {
    "duration": ("Mixture length", ""),
    "enrollment_duration": ("Enrollment length", ""),
    "overlap": ("Overlap", "%"),
    "sexes": ("Talkers’ sexes", ""),
    "snr": ("SNR", " dB"),
    "target_level": ("Target’s relative level", ""),
    "target_share": ("Target’s share of the speech", "%"),
}


def is_descriptive_tag(tag: str) -> bool:
    """Whether `tag` describes a trial's conditions, unlike an id or a transcript."""
    return tag not in _ID_TAGS and not tag.endswith("_text")


def describe_tag(tag: str, value: str) -> tuple[str, str]:
    """Return the label of `tag` and the text of its `value`, such as `("SNR", "−5 dB")`."""
    if tag not in _LABELS:
        return tag[:1].upper() + tag[1:].replace("_", " "), value
    label, unit = _LABELS[tag]
    return label, format_signed(value) + ("" if parse_tag_number(value) is None else unit)
