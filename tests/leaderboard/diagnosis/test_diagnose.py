"""The report must name the fault of each synthetic system, and find nothing in a perfect one.

Each speaker of the corpus hums in a frequency band of their own, so a filter can extract them without references.
"""

import json
import re
import shutil
from itertools import chain
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from helpers import make_extractor, make_plugin, save_audio, write_text
from tse_bench import RATE, Bench, load_audio
from tse_bench_leaderboard.diagnosis import diagnose_run, run_systems
from tse_bench_leaderboard.diagnosis.axes import AXES
from tse_bench_leaderboard.diagnosis.comparison import compare_diagnoses
from tse_bench_leaderboard.diagnosis.plots import plot_overview
from tse_bench_leaderboard.diagnosis.tables import build_axis_table
from tse_bench_leaderboard.site import write_site

pytestmark = pytest.mark.slow

SPEAKERS, MIXTURES, LENGTH = 8, 24, 2**16
ODD_NAME = "<b>$drifts$</b>"


def analyse_bands(audio):
    """The spectrum, the speaker whose band each of its bins is in, and each speaker's energy."""
    spectrum = np.fft.rfft(audio)
    speaker = ((np.fft.rfftfreq(len(audio), 1 / RATE) - 400) // 350).clip(0, SPEAKERS - 1).astype(int)
    return spectrum, speaker, np.bincount(speaker, abs(spectrum) ** 2)


def find_loudest_speaker(audio):
    return int(analyse_bands(audio)[2].argmax())


def filter_band(mixture, select_speaker):
    spectrum, speaker, energies = analyse_bands(mixture)
    return np.fft.irfft(spectrum * (speaker == select_speaker(energies)), len(mixture))


def extract_target(mixture, enrollment):
    return filter_band(mixture, lambda _: find_loudest_speaker(enrollment))


def extract_interferer(mixture, enrollment):
    return filter_band(
        mixture,
        lambda energies: np.where(np.arange(SPEAKERS) == find_loudest_speaker(enrollment), 0, energies).argmax(),
    )


def extract_louder_talker(mixture, _enrollment):
    return filter_band(mixture, np.argmax)


def switch_after_two_seconds(mixture, enrollment):
    """Ignores the enrollment after 2 s of the mixture."""
    return np.concatenate(
        [extract_target(mixture, enrollment)[: 2 * RATE], extract_interferer(mixture, enrollment)[2 * RATE :]]
    )


def use_two_enrollment_seconds(mixture, enrollment):
    """Ignores the enrollment after its first 2 s, and needs all of those."""
    prefix = enrollment[: 2 * RATE]
    return (extract_target if len(prefix) == 2 * RATE else extract_interferer)(mixture, prefix)


def confuse_adjacent_bands(mixture, enrollment):
    """Takes the other talker if that one has a neighbouring band, and crashes on a short enrollment."""
    if len(enrollment) <= RATE:
        raise ValueError("too short")
    other = extract_interferer(mixture, enrollment)
    return (
        other
        if abs(find_loudest_speaker(other) - find_loudest_speaker(enrollment)) == 1
        else extract_target(mixture, enrollment)
    )


def make_judge(function):
    return type("Judge", (), {"judge": lambda self, clips: map(function, clips)})


def embed_voice(clip):
    """Neighbouring bands sound alike."""
    return np.exp(-abs(np.arange(SPEAKERS) - find_loudest_speaker(clip[-(2**13) :] + clip[: 2**13])))


PARTS = make_plugin(
    extractors={
        "perfect": make_extractor(extract_target),
        "louder": make_extractor(extract_louder_talker),
        ODD_NAME: make_extractor(switch_after_two_seconds),
        "two-seconds": make_extractor(use_two_enrollment_seconds),
        "neighbours": make_extractor(confuse_adjacent_bands),
        "peeks": make_extractor(lambda mixture, _: mixture + 0.3 * np.append(mixture[512:], np.zeros(512))),
    },
    judges={"voice": make_judge(embed_voice), "band": make_judge(lambda clip: f"band {find_loudest_speaker(clip)}")},
    panels={"hums": {"speaker": {"use": "voice"}, "recogniser": {"use": "band"}}},
)


def write_corpus(data):
    """Half of the mixtures have talkers of neighbouring bands, who count as being of the same sex."""
    time = np.arange(LENGTH) / RATE
    pairs = [(n % 7, n % 7 + 1) if n % 2 else (n // 2 % 8, (n // 2 + 3) % 8) for n in range(MIXTURES)]
    names = [f"{first}-1-{number}_{second}-1-{number}" for number, (first, second) in enumerate(pairs)]
    recipes, info, enrollments = [], [], []
    for number, (name, pair) in enumerate(zip(names, pairs, strict=True)):
        for speaker, utterance in zip(pair, name.split("_"), strict=True):
            envelope = np.minimum(1, 20 * np.minimum(time, time[::-1])) * (1 + 0.3 * np.sin((5 + speaker) * time))
            hum = 0.05 * envelope * np.sin(2 * np.pi * (550 + 350 * speaker + 3 * number) * time)
            save_audio(data / f"LibriSpeech/dev-clean/{speaker}/1/{utterance}.flac", hum, subtype="PCM_16")
            other = next(other for other in range(MIXTURES) if other != number and speaker in pairs[other])
            enrollments.append(f"{name} {utterance} s{pairs[other].index(speaker) + 1}/{names[other]}")
        recipes.append(f"{name},1.2,0.9,unused,1")
        info.append(f"{name},F,{'MF'[number % 2]}")
    lists = {".csv": ("source_1_gain,source_2_gain,noise_path,noise_gain", recipes)}
    lists["_info.csv"] = "speaker_1_sex,speaker_2_sex", info
    for ending, (header, lines) in lists.items():
        write_text(data / f"libri2mix_dev-clean{ending}", "\n".join([f"mixture_ID,{header}", *lines]))
    write_text(data / "dev/map_mixture2enrollment", "\n".join(enrollments))


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    data = tmp_path_factory.mktemp("hums")
    write_corpus(data)
    return data


@pytest.fixture(scope="module")
def diagnosed(corpus_directory):
    """A workspace, and the diagnosis of each of its systems."""
    bench = Bench(corpus_directory / "workspace", plugins=[PARTS], progress=False)
    systems = ["perfect", "louder", ODD_NAME, "two-seconds", "neighbours"]
    runs = run_systems(bench, systems, judges="hums", data=corpus_directory, split="dev")
    return bench, {run.system: diagnose_run(bench.results, run) for run in runs}


def get_costliest_by_axis(diagnosis):
    return {finding.point.axis.name: str(finding) for finding in diagnosis.costliest}


def test_nothing_is_found_in_a_perfect_system(diagnosed):
    diagnosis = diagnosed[1]["perfect"]
    assert (diagnosis.costliest, diagnosis.further, diagnosis.remarks, diagnosis.gaps) == ([], [], [], [])
    assert diagnosis.sentences[0] == "No condition costs it anything that the paired tests support."
    assert len({point.axis for point in diagnosis.points}) == 9


def test_a_system_that_follows_the_louder_talker(diagnosed):
    diagnosis = diagnosed[1]["louder"]
    assert re.match(
        r"It is drawn to the louder talker\. With the target \d+ dB below the interferer, "
        r"it follows the wrong speaker in 100% of mixtures",
        get_costliest_by_axis(diagnosis)["target-level"],
    )
    assert "stays within 20 dB of the mixture's level in 100%" in get_costliest_by_axis(diagnosis)["presence"]
    assert diagnosis.remarks == ["It ignores the enrollment: no change to it changes any output."]
    assert not any(axis.startswith(("enrollment", "within")) for axis in get_costliest_by_axis(diagnosis))


def test_a_system_that_changes_talker_after_two_seconds(diagnosed):
    assert get_costliest_by_axis(diagnosed[1][ODD_NAME])["within-utterance"] == (
        "It changes talker within an utterance. In the second half of a mixture, "
        "it follows the wrong speaker in 100% of stretches, against 0% in the first half. Also supported: switches."
    )


def test_a_system_that_uses_two_seconds_of_the_enrollment(diagnosed):
    diagnosis = diagnosed[1]["two-seconds"]
    [finding] = diagnosis.costliest
    assert str(finding).startswith("It needs a longer enrollment. With a 1 s enrollment, it follows the wrong speaker")
    assert [trial.split(":", 3)[3] for trial in finding.trials] == ["enrollment-length:1", "unchanged:unchanged"]
    assert diagnosis.remarks == ["It ignores the enrollment after its first 2 s: cutting it there changes no output."]


def test_similar_voices_are_named_apart_from_the_paired_findings_and_failures_are_counted(diagnosed):
    diagnosis = diagnosed[1]["neighbours"]
    assert "voices" not in get_costliest_by_axis(diagnosis)
    [voices] = [finding for finding in diagnosis.further if finding.point.axis.name == "voices"]
    assert "wrong speaker in 100% of mixtures, against 0%" in voices.evidence
    rates = {
        point.level.label: point.estimates["wrong-speaker"].mean
        for point in diagnosis.get_axis_points(voices.point.axis)
    }
    assert [rates[label] for label in ("different sex", "same sex", "least alike", "most alike")] == [0, 100, 0, 100]
    assert re.match(
        r"It failed on 24 trials.* 24 of them are at enrollment-length 1: .*too short", diagnosis.remarks[0]
    )


def test_the_page_is_the_same_from_an_export_but_for_its_audio(diagnosed, cli):
    bench, diagnoses = diagnosed
    arguments = "--system", "louder", "--system", ODD_NAME, "--format", "json"
    workspace_report = json.loads(cli("diagnose -o report --workspace", bench.workspace, *arguments).stdout)
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert "<strong>It is drawn to the louder talker.</strong>" in page
    assert "<audio" in page and "A: louder, against B: " in page
    assert ODD_NAME not in page
    assert all(Path("report", link).is_file() for link in re.findall(r'(?:src|href)="([^"#:]+)"', page))
    assert len([path for path in Path("report/plots").iterdir() if path.read_bytes().startswith(b"%PDF")]) == 11

    bench.export_runs("runs.parquet", *(diagnoses[name].run.run for name in ("louder", ODD_NAME)))
    assert json.loads(cli("diagnose --from runs.parquet", *arguments).stdout) == workspace_report
    assert workspace_report["systems"][0]["look_ahead"]["kind"] == "offline"


def test_the_site_shows_a_diagnosis_on_its_systems_page_and_ranks_none(diagnosed):
    bench, diagnoses = diagnosed
    front = write_site(bench, Path("site"), systems=["louder"])
    assert "<table" not in front.read_text("utf-8")
    assert diagnoses["louder"].costliest[0].weakness in Path("site/system-louder.html").read_text("utf-8")


def test_user_plot_is_not_overwritten(diagnosed, cli):
    user_plot = write_text("paper/plots/overlap.pdf", "mine")
    assert "would be overwritten" in cli("diagnose -o paper --workspace", diagnosed[0].workspace, status=2).stderr
    assert user_plot.read_text() == "mine"


def test_every_supported_level_is_in_a_finding(diagnosed):
    level_count = 0
    for diagnosis in diagnosed[1].values():
        for point in filter(attrgetter("supported_changes"), diagnosis.points):
            findings = [
                finding for finding in diagnosis.costliest + diagnosis.further if finding.point.axis is point.axis
            ]
            other_labels = [
                finding.evidence.partition("Also supported: ")[2].rstrip(".").split(", ") for finding in findings
            ]
            assert any(finding.point is point for finding in findings) or point.level.label in chain(*other_labels)
            level_count += 1
    assert level_count > sum(len(diagnosis.costliest + diagnosis.further) for diagnosis in diagnosed[1].values())


def test_each_rate_is_named_by_the_error_that_it_counts(diagnosed):
    table = build_axis_table(diagnosed[1]["louder"])
    errors = {level: error for _, level, error, *_ in table.rows}
    assert [errors[level] for level in ("telephone", "target alone", "target absent", "second half", "switches")] == [
        "wrong speaker",
        "false rejection",
        "false alarm",
        "wrong stretches",
        "switch of talker",
    ]
    assert "Wrong speaker" not in [column.label for column in table.columns]


def test_two_systems_differ_only_in_the_condition_that_breaks_one(diagnosed):
    perfect, truncating = diagnosed[1]["perfect"], diagnosed[1]["two-seconds"]
    for [comparison] in compare_diagnoses([perfect, truncating]), compare_diagnoses([truncating, perfect]):
        winners = {
            (point.level.label, metric): winner
            for point, changes in comparison.levels
            for metric, change in changes.items()
            if (winner := comparison.get_winner(change))
        }
        assert winners == {("1 s", "wrong-speaker"): "perfect", ("1 s", "si-sdr"): "perfect"}
        assert {point.axis for point, _ in comparison.levels} == {None, *AXES}
    assert comparison.summary.endswith("two-seconds is significantly better in none, and perfect in 1.")


def test_the_terminal_has_a_line_for_each_level(diagnosed, cli):
    lines = cli("diagnose --system two-seconds --workspace", diagnosed[0].workspace).stdout.splitlines()
    first, _, _ = (line for line in lines if line.startswith("Enrollment length"))
    assert first.split()[2:4] == ["1", "s"] and "100.0" in first.split()
    assert any(line.startswith("Look-ahead") for line in lines)
    cli("diagnose --system neighbours --workspace", diagnosed[0].workspace, status=1)


def test_look_ahead_is_probed_and_stored(corpus_directory, cli):
    run_systems(
        Bench(plugins=[PARTS], progress=False), ["peeks"], judges="hums", data=corpus_directory, split="dev", mixtures=1
    )
    output = " ".join(cli("diagnose").stdout.split())
    assert "It looks 32 ms ahead." in output
    assert "With only 1 mixture they can support little." in output


def test_resynthesised_audio_from_elsewhere_is_diagnosed_by_the_judges(diagnosed, corpus_directory, cli):
    bench, suite = (
        Bench(plugins=[PARTS], progress=False),
        {"suite": "diagnose", "data": corpus_directory, "split": "dev"},
    )
    bench.inputs("inputs", mixtures=2, **suite)
    for path in Path("inputs/mixture").iterdir():
        save_audio(Path("outputs", path.name), extract_louder_talker(load_audio(path), None))
    bench.score("outputs", "elsewhere", resynthesised=True, judges="hums", mixtures=2, **suite)
    [system] = json.loads(cli("diagnose --format json").stdout)["systems"]
    levels = {(level["axis"], level["level"]): level["metrics"] for level in system["levels"]}
    for level, rate in ("−10 dB", 100), ("+10 dB", 0):
        assert {name: estimate["mean"] for name, estimate in levels["target-level", level].items()} == {
            "a-sw": rate,
            "c-sw": rate,
        }
    assert (system["costliest"], system["look_ahead"]) == ([], None)  # two mixtures support no claim

    both = [diagnose_run(bench.results, bench.results.runs()[0]), diagnosed[1]["perfect"]]
    assert [text.get_text() for text in plot_overview(both).axes[0].texts] == ["elsewhere (by voice)", "perfect"]
    assert compare_diagnoses(both)[0].summary.endswith("cannot be compared.")


def test_runs_on_other_boards_are_noted_and_can_be_selected(diagnosed, corpus_directory, cli):
    Path("tse-results").mkdir()
    shutil.copy(diagnosed[0].workspace / "results.duckdb", "tse-results")
    run_systems(
        Bench(plugins=[PARTS], progress=False),
        ["louder"],
        judges="hums",
        data=corpus_directory,
        split="dev",
        mixtures=1,
    )
    report = json.loads(cli("diagnose --format json --system louder --system perfect").stdout)
    assert len(report["systems"]) == 2
    assert report["notes"][-1]["message"].startswith("Left out: louder on diagnose dev (own list, 1 mixture)")
    assert "1 mixture)" in cli("diagnose --mixtures 1").stdout

    changed = write_text("changed.toml", 'name = "perfect"\nextractor = "louder"')
    Bench(plugins=[PARTS]).run(changed, suite="diagnose", judges="hums", data=corpus_directory, split="dev", mixtures=1)
    assert "1 mixture)" in cli("diagnose --system perfect").stdout
    error_output = cli(f"diagnose --system perfect --mixtures {MIXTURES}", status=2).stderr
    assert (
        f"{MIXTURES} mixtures" in cli("diagnose --system", re.search(r"write (\w+) in place", error_output)[1]).stdout
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diagnose", "No run of the suite 'diagnose' is stored"),
        ("diagnose --data . --split dev", "Name a --system"),
        ("diagnose --data . --system mixture", "needs --split"),
        ("diagnose --from . --data .", "Give only one of them"),
        ("diagnose -o report.html", "such as report"),
    ],
)
def test_invalid_arguments_are_rejected(cli, line, message):
    assert message in cli(line, status=2).stderr
