from pathlib import Path

import numpy as np
import pytest

from helpers import load_speech, make_noise, save_audio, write_text

UTTERANCES = {"1-10-0": 0, "1-9-1": 10, "1-9-2": 0, "2-20-0": 1, "2-20-1": 14, "3-30-0": 2, "3-30-1": 16}
MIXTURES = ["1-9-1_2-20-0", "2-20-1_3-30-0", "3-30-1_1-9-2"]
ENROLLMENTS = """\
    1-9-1_2-20-0 1-9-1 s1/1-9-1_2-20-0
    1-9-1_2-20-0 2-20-0 s1/2-20-1_3-30-0
    2-20-1_3-30-0 2-20-1 s2/1-9-1_2-20-0
    2-20-1_3-30-0 3-30-0 s1/3-30-1_1-9-2
    3-30-1_1-9-2 3-30-1 s2/2-20-1_3-30-0
    3-30-1_1-9-2 1-9-2 s1/1-9-1_2-20-0
"""
DPCCN_ENROLLMENTS = """\
1-9-1_2-20-0\t../dev-clean/1/10/1-10-0.flac
2-20-1_3-30-0\t../dev-clean/2/20/2-20-0.flac
3-30-1_1-9-2\t../dev-clean/3/30/3-30-0.flac
"""


@pytest.fixture
def data(working_directory):
    """A tiny corpus in the layout that `prepare` writes. The map's first line names the target itself."""

    def get_relative_path(utterance):
        return "dev-clean/{}/{}/{}.flac".format(*utterance.split("-")[:2], utterance)

    for number, (utterance, index) in enumerate(UTTERANCES.items()):
        save_audio(
            f"data/LibriSpeech/{get_relative_path(utterance)}",
            load_speech(index)[: 30_000 + 1111 * number],
            subtype="PCM_16",
        )
        chapter = utterance.rpartition("-")[0]
        transcript_lines = [
            f"{utterance_id} WORDS OF {utterance_id}"
            for utterance_id in UTTERANCES
            if utterance_id.startswith(f"{chapter}-")
        ]
        write_text(
            Path("data/LibriSpeech", get_relative_path(utterance)).with_name(f"{chapter}.trans.txt"),
            "\n".join(transcript_lines),
        )
    lines = ["mixture_ID,source_1_path,source_1_gain,source_2_path,source_2_gain,noise_path,noise_gain"]
    for number, mixture in enumerate(MIXTURES):
        first, second = map(get_relative_path, mixture.split("_"))
        lines.append(f"{mixture},{first},0.71234,{second},1.3{number},cv/{number}.wav,0.3")
        save_audio(
            f"data/wham_noise/cv/{number}.wav", np.stack([make_noise(1 + number, seed) for seed in (number, 9)], 1)
        )
    write_text("data/libri2mix_dev-clean.csv", "\n".join(lines))
    write_text("data/dev/map_mixture2enrollment", ENROLLMENTS)
    write_text("data/dpccn/cv_aux.lst", DPCCN_ENROLLMENTS)
    return Path("data")
