"""The baseline for WER: python plain_wer.py MANIFEST OUTPUTS MODEL_DIRECTORY

It runs faster-whisper in int8 with the judge's decoding settings, and one clip on each core. It prints each trial's
WER and transcripts as JSON.
"""

import csv
import json
import os
import string
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # CTranslate2's workers occupy every core

import jiwer
import soundfile
from faster_whisper import WhisperModel


def transcribe_file(model: WhisperModel, path: Path) -> str:
    segments, _ = model.transcribe(
        soundfile.read(path, dtype="float32")[0],
        language="en",
        beam_size=1,
        temperature=0,  # one value, so that no clip is decoded again
        repetition_penalty=1.1,
        without_timestamps=True,
        no_speech_threshold=None,
    )
    return "".join(segment.text for segment in segments).strip()


def normalise_text(text: str) -> str:
    return " ".join(text.lower().translate(str.maketrans("", "", string.punctuation)).split())


def main(manifest: Path, output_directory: Path, model_directory: Path) -> None:
    core_count = os.process_cpu_count() or 1
    model = WhisperModel(str(model_directory), "cpu", compute_type="int8", cpu_threads=1, num_workers=core_count)

    def score_trial(row: dict[str, str]) -> tuple[str, dict[str, object]]:
        output = transcribe_file(model, output_directory / f"{row['id']}.wav")
        target = transcribe_file(model, manifest.parent / row["target"])
        wer = 100 * jiwer.wer(normalise_text(target), normalise_text(output))
        return row["id"], {"output": output, "target": target, "wer": wer}

    with manifest.open(encoding="utf-8") as file, ThreadPoolExecutor(core_count) as pool:
        print(json.dumps(dict(pool.map(score_trial, csv.DictReader(file)))))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
