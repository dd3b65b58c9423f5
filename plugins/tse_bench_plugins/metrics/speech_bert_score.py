"""SpeechBERTScore (Saeki et al., 2024): a similarity to the target that needs no alignment of waveforms."""

import numpy as np

from tse_bench import JudgedTrial

from ..dsp.packing import unpack_frames


class SpeechBertScore:
    """Its precision, as papers report it: the mean over the output's frames of the maximum cosine to a target frame."""

    label, direction, digits, silence = "SpeechBERTScore", "higher", 3, 0.0
    column_priority = None
    value_range = (-1.0, 1.0)
    needs = ("speech-features:output", "speech-features:target")

    def measure(self, trial: JudgedTrial) -> float:
        output, target = (unpack_frames(trial.verdict("speech-features", clip)) for clip in ("output", "target"))
        output_chunks = np.array_split(output, len(output) // 1000 + 1)  # bounds the similarity matrix's size
        max_similarities = [(chunk @ target.T).max(1) for chunk in output_chunks]
        return float(np.concatenate(max_similarities).mean(dtype=float))
