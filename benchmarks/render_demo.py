"""Render the `demo` suite: python benchmarks/render_demo.py VOICES

VOICES is the `voices` directory of the npm package `kokoro-js`. Needs `espeak-ng` on the PATH.
The pairs, levels and noises follow the fixed pattern below; none was chosen by how a system scores.
"""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly

from tse_bench import RATE, Audio

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
OUTPUT_DIRECTORY = Path(__file__).parent / "tse_bench_suites" / "demo"
TALKER_RMS = 0.04

# A voice's name begins with its accent (American or British) and its sex.
ENROLLMENTS = {
    "af_heart": "My grandmother kept her buttons in a round tin that once held biscuits.",
    "af_bella": "The library stays open late on the last evening of every month.",
    "af_sarah": "We painted the kitchen yellow and regretted it before the week was out.",
    "bf_emma": "A narrow path runs behind the orchard and down towards the river.",
    "bf_isabella": "Nobody could remember who had borrowed the ladder from the shed.",
    "am_michael": "The morning train was crowded with people carrying wet umbrellas.",
    "am_fenrir": "He measured the window twice and still bought the wrong curtains.",
    "am_puck": "Our neighbor grows tomatoes on the roof and gives most of them away.",
    "bm_george": "The old clock in the hall loses a few minutes every day.",
    "bm_fable": "She wrote the address on her hand and then went out in the rain.",
}

# Each mixture: two voices and what they say. The second half of the list gets noise.
MIXTURES = [
    {
        "af_heart": "Please leave the spare key under the blue pot beside the garden gate.",
        "am_michael": "The ferry will not sail until the wind has dropped a little.",
    },
    {
        "af_bella": "Fresh bread tastes better when you have walked a mile to buy it.",
        "bf_emma": "Somebody has moved all the chairs to the far end of the room.",
    },
    {
        "am_fenrir": "I found a map of the island folded inside the back of the book.",
        "bm_george": "The market sells apples and honey on Friday mornings.",
    },
    {
        "af_sarah": "The children built a bridge of stones across the shallow stream.",
        "bm_fable": "Turn left at the bakery and follow the wall up the hill.",
    },
    {
        "bf_isabella": "A small brown dog was waiting patiently outside the post office.",
        "am_puck": "We should check the oil before we drive over the mountains tonight.",
    },
    {
        "af_heart": "The soup needs more pepper and perhaps another hour on the stove.",
        "bm_george": "His brother repairs bicycles in a shop near the station.",
    },
    {
        "af_sarah": "Heavy snow closed the road through the forest for most of the winter.",
        "bf_isabella": "I would rather take the stairs than wait for the lift again.",
    },
    {
        "am_michael": "They planted a row of young trees along the edge of the field.",
        "am_puck": "Your letter arrived this morning with the corner torn off the stamp.",
    },
    {
        "af_bella": "The museum has a whole room full of wooden ships and old flags.",
        "am_fenrir": "Bring a warm coat because the evenings are cold beside the lake.",
    },
    {
        "bf_emma": "Every window in the street was open on that hot summer night.",
        "bm_fable": "The teacher asked us to draw a picture of the harbour.",
    },
]
NOISES = [("white", 15), ("pink", 10), ("brown", 5), ("hum", 5), ("pink", 0)]  # kind, SNR in dB by power


class Kokoro:
    def __init__(self, voices: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.voices = voices
        self.model = onnxruntime.InferenceSession(hf_hub_download(KOKORO, "onnx/model.onnx", revision=REVISION))
        tokenizer = Path(hf_hub_download(KOKORO, "tokenizer.json", revision=REVISION))
        self.symbols: dict[str, int] = json.loads(tokenizer.read_bytes())["model"]["vocab"]

    def synthesise(self, voice: str, text: str) -> Audio:
        accent = "en-us" if voice[0] == "a" else "en-gb"
        phonemes = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", accent, text], encoding="utf-8")
        ids = [self.symbols[symbol] for symbol in phonemes.strip() + "." if symbol in self.symbols]
        styles = np.fromfile(self.voices / f"{voice}.bin", np.float32).reshape(-1, 1, 256)
        inputs = {"input_ids": [[0, *ids, 0]], "style": styles[len(ids)], "speed": np.ones(1, np.float32)}
        speech = resample_poly(self.model.run(None, inputs)[0][0], RATE, 24_000)
        active = np.flatnonzero(np.abs(speech) > 0.01 * np.abs(speech).max())
        speech = speech[max(active[0] - RATE // 10, 0) : active[-1] + RATE // 10]
        return speech * (TALKER_RMS / speech.std())


def make_noise(kind: str, length: int, rng: np.random.Generator) -> Audio:
    """Unit-power noise that swells and fades slowly."""
    frequencies = np.fft.rfftfreq(length, 1 / RATE).clip(50)
    slope = {"white": 0, "pink": 0.5, "brown": 1, "hum": 0.5}[kind]
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) / frequencies**slope, length)
    seconds = np.arange(length) / RATE
    if kind == "hum":
        noise += 2 * noise.std() * sum(np.sin(2 * np.pi * 100 * k * seconds) / k for k in range(1, 12))
    noise *= 1 + 0.3 * np.sin(2 * np.pi * (0.4 * seconds + rng.random()))
    return (noise / noise.std()).astype(np.float32)


def write_clip(name: str, audio: Audio) -> str:
    if np.abs(audio).max() >= 1:
        raise ValueError(f"{name} would clip")
    soundfile.write(OUTPUT_DIRECTORY / f"{name}.flac", audio, RATE, "PCM_16")
    return f"{name}.flac"


def main(voices: Path) -> None:
    kokoro, rng = Kokoro(voices), np.random.default_rng(0)
    enrollments = {voice: write_clip(voice, kokoro.synthesise(voice, text)) for voice, text in ENROLLMENTS.items()}
    rows = []
    for number, (text_by_voice, noise) in enumerate(zip(MIXTURES, [None] * 5 + NOISES, strict=True), 1):
        name = f"mix{number:02}"
        speech = {voice: kokoro.synthesise(voice, text) for voice, text in text_by_voice.items()}
        length = max(map(len, speech.values()))
        for voice, audio in speech.items():
            speech[voice] = np.pad(audio, (0, length - len(audio))) * 10 ** (rng.uniform(-2, 2) / 20)
        mixture = np.sum(list(speech.values()), axis=0)
        if noise:
            mixture += make_noise(noise[0], length, rng) * mixture.std() * 10 ** (-noise[1] / 20)
        files = {voice: write_clip(f"{name}-{voice}", audio) for voice, audio in speech.items()}
        mixture_file = write_clip(name, mixture)
        first, second = text_by_voice
        for target, interferer in (first, second), (second, first):
            rows.append(
                {
                    "id": f"{name}-{target}",
                    "mixture": mixture_file,
                    "enrollment": enrollments[target],
                    "target": files[target],
                    "interferer": files[interferer],
                    "condition": "noisy" if noise else "clean",
                    "snr": noise[1] if noise else "",
                    "sexes": "same" if target[1] == interferer[1] else "different",
                    "text": text_by_voice[target],
                }
            )
    with (OUTPUT_DIRECTORY / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
