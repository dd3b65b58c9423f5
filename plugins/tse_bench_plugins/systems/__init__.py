"""The built-in systems. Each is a recipe of parts, in a TOML file beside this one."""

from pathlib import Path

from tse_bench import RegisterSystem, hookimpl

RECIPE_DIRECTORY = Path(__file__).parent

SYSTEMS = {
    "cdcs-5": "Five candidates; the one whose voice is closest to the enrollment wins",
    "cdcs-2": "As cdcs-5, with two candidates: one from each extractor",
    "cdcs-views": "As cdcs-5, with four: from the whole enrollment and three views of it",
    "cdcs-presence": "As cdcs-plus, but silent if the enrolled voice is not heard",
    "bsrnn-early": "bsrnn-tse with the enrollment's early view",
    "bsrnn-middle": "bsrnn-tse with the enrollment's middle view",
    "bsrnn-late": "bsrnn-tse with the enrollment's late view",
    "resynthesis": "Control: cdcs-5 through the codec, with no language model",
    "qwen-ud": "A language model speaks cdcs-5's output anew, decoding freely",
    "qwen-fixed-csg": "As qwen-ud, but held to cdcs-5's tokens with a fixed strength",
    "qwen-adaptive-csg": "As qwen-ud, but held to cdcs-5's tokens as far as they seem reliable",
    "qwen-adaptive-gnr": "As qwen-adaptive-csg; then each token may move to a likelier neighbour",
    "sepformer-select": "SpeechBrain's SepFormer; the talker closer to the enrollment wins",
    "sepformer-oracle": "SepFormer, scored by the best permutation; not ranked with the others",
}


@hookimpl
def register_systems(register: RegisterSystem) -> None:
    for name, summary in SYSTEMS.items():
        register(name, RECIPE_DIRECTORY / f"{name}.toml", summary=summary)
