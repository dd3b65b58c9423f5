"""Selecting a system's output by the references, after the system has run, as papers on blind separation do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cache.file_cache import Cache, Clip
from .._cache.keys import compute_cache_key
from .._datasets.suites import LoadedTrial
from ..audio.samples import Audio, fit_length
from ..errors import InputError

_MAX_SI_SDR_DB = 100.0  # the SI-SDR of a perfect output, and the negative of a silent one's


def select_by_references(
    cache: Cache, trial: LoadedTrial, outputs: Sequence[Clip], *, permute: bool
) -> tuple[int, list[float]]:
    """The index of the target's clip among `outputs`, and the SI-SDR of each against the target.

    With `permute`, they are a separator's talkers: each goes to a different speaker, so that the mean SI-SDR is
    highest. So two trials of one mixture cannot both take its one good output. Where the target does not speak,
    it gets the quietest output that is left over, and each score is that output's level in dB, negated.
    """
    if not trial.target_absent and "target" not in trial.clips:
        raise InputError("an oracle needs the clean target, which this trial lacks; choose with a selector")
    interferers = [trial.clips[name] for name in trial.interferers] if permute else []
    target = None if trial.target_absent else trial.clips["target"]
    key = compute_cache_key("oracle", outputs, target, interferers)
    if not (record := cache.get_record(key)):
        read = cache.get_shared_samples
        record = _assign_outputs(list(map(read, outputs)), target and read(target), list(map(read, interferers)))
        cache.put_record(key, record)
    return record["index"], record["scores"]


def _assign_outputs(estimates: list[Audio], target: Audio | None, interferers: list[Audio]) -> dict[str, Any]:
    from scipy.optimize import linear_sum_assignment

    references = interferers if target is None else [target, *interferers]
    si_sdrs = np.array([[_compute_si_sdr(estimate, reference) for estimate in estimates] for reference in references])
    rows, columns = linear_sum_assignment(si_sdrs.reshape(len(references), len(estimates)), maximize=True)
    indices = list(range(len(estimates)))
    if target is None:
        powers = np.array([np.square(estimate, dtype=float).sum() / max(len(estimate), 1) for estimate in estimates])
        scores = -10 * np.log10(powers + 1e-20)
        eligible_indices = [index for index in indices if index not in columns] or indices
    else:
        scores = si_sdrs[0]
        # With fewer outputs than talkers, the assignment may leave the target without one.
        eligible_indices = [columns[0]] if rows[0] == 0 else indices
    return {"index": int(max(eligible_indices, key=lambda index: scores[index])), "scores": scores.tolist()}


def _compute_si_sdr(estimate: Audio, reference: Audio) -> float:
    centred_estimate = _subtract_mean(fit_length(estimate, len(reference)))
    centred_reference = _subtract_mean(reference)
    energy_product = (centred_estimate @ centred_estimate) * (centred_reference @ centred_reference)
    if not (squared_inner_product := (centred_estimate @ centred_reference) ** 2):
        return -_MAX_SI_SDR_DB
    ratio = squared_inner_product / max(energy_product - squared_inner_product, 1e-12 * squared_inner_product)
    return float(np.clip(10 * np.log10(ratio), -_MAX_SI_SDR_DB, _MAX_SI_SDR_DB))


def _subtract_mean(audio: Audio) -> NDArray[np.float64]:
    return audio.astype(float) - audio.sum(dtype=float) / max(len(audio), 1)
