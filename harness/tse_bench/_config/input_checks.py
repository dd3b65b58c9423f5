"""Refusing a system that needs what a suite lacks, before any audio is read or any model loads."""

import logging
from pathlib import Path

from ..contracts.cues import ALL_CUES, REFERENCE_INDEX
from ..contracts.suites import Suite, Trial
from ..errors import InputError, format_count
from .parts import Part
from .systems import System

log = logging.getLogger("tse_bench")


def check_inputs(system: System, suite: Suite, channel: int | None) -> None:
    """Raise `InputError` unless each trial of `suite` has the enrollment and cues that the parts of `system` take."""
    for part in system.parts:
        for name in [name for name in part.cues if name not in (ALL_CUES, REFERENCE_INDEX)]:
            if trials := [trial for trial in suite.trials if name not in _list_inputs(trial)]:
                description = "an enrollment" if name == "enrollment" else f"the cue '{name}'"
                raise InputError(
                    f"The system '{system.name}' needs {description} for its {part}, but the suite '{suite.title}' "
                    f"lacks it in {format_count(len(trials), 'trial')}. "
                    f"The trial '{trials[0].id}' has: {', '.join(_list_inputs(trials[0]))}."
                )
        if part.has_all_channels and system.enhancer_before:
            raise InputError(
                f"The system '{system.name}' has a mono `enhancer_before`, but its {part} takes all channels."
            )
        if system.window and any(_has_file_cue(part, trial) for trial in suite.trials):
            raise InputError(
                f"The system '{system.name}' has a `window`, but its {part} takes a cue file, which cannot be cut."
            )
        if part.has_all_channels and channel not in (None, 1) and REFERENCE_INDEX not in part.cues:
            log.warning(f"The {part} is scored on channel {channel}, but does not take the cue '{REFERENCE_INDEX}'.")


def _list_inputs(trial: Trial) -> list[str]:
    return ["enrollment", *trial.cues] if trial.enrollment else list(trial.cues)


def _has_file_cue(part: Part, trial: Trial) -> bool:
    return any(isinstance(cue, Path) and {name, ALL_CUES} & set(part.cues) for name, cue in trial.cues.items())
