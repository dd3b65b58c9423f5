"""`tse-bench table`."""

import csv
import io
import json
import re
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

from helpers import (
    DEMO,
    ROOT,
    make_extractor,
    make_noise,
    make_noise_suite,
    make_plugin,
    parse_rows,
    save_audio,
    write_manifest,
    write_text,
)
from tse_bench import Bench, load_audio

SUITE = make_noise_suite(12)
INTERFERER_GAINS = {"base": 0.3, "seed1": 0.1, "seed2": 0.15, "poor": 0.6, "copy": 0.3}  # the interferer's gain
SEED_ROW = '[[rows]]\nlabel = "Ours"\nsystems = ["seed1", "seed2"]\n'
ALL_ROWS = '[[rows]]\nsystems = "poor"\n[[rows]]\nsystems = "base"\n[[rows]]\nsystems = "copy"\n' + SEED_ROW
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def make_outputs(gain):
    return {trial.id: trial.target() + gain * trial.interferer() for trial in SUITE.trials}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("seeds"), progress=False)
    for name, gain in INTERFERER_GAINS.items():
        bench.score(make_outputs(gain), name, suite=SUITE, metrics=["si-sdr", "si-sdri"])
    return bench.workspace


@pytest.fixture
def run_table(cli, workspace):
    shutil.copytree(workspace, "tse-results")

    def run_command(spec, output_format="json", status=0):
        return cli("table", write_text("spec.toml", spec), "--format", output_format, status=status)

    return run_command


def compile_latex(source):
    """Run pdflatex, and return its log."""
    process = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", source], capture_output=True)
    assert process.returncode == 0, process.stdout[-1500:]
    return process.stdout.decode(errors="replace")


@pytest.mark.slow
def test_seeds_give_their_mean_and_sample_deviation(run_table, bench):
    means = [bench.leaderboard()[0].row(name).metrics["si-sdri"].mean for name in ("seed1", "seed2")]
    spec = 'metrics = ["si-sdri"]\n' + SEED_ROW
    estimate = parse_rows(run_table(spec))[0]["metrics"]["si-sdri"]
    assert (estimate["mean"], estimate["sd"]) == pytest.approx((statistics.mean(means), statistics.stdev(means)))
    [record] = csv.DictReader(io.StringIO(run_table(spec, "csv").stdout))
    assert list(record) == ["system", "si-sdri", "si-sdri_sd", "table"]
    assert float(record["si-sdri_sd"]) == estimate["sd"]
    for output_format in "table", "markdown":
        text = run_table(spec, output_format).stdout
        assert f"{estimate['mean']:.2f} ± {estimate['sd']:.2f}" in text and "12 mixtures" in text


def test_marks_use_the_p_values_of_compare_with_holm_correction(run_table, cli):
    cells = {
        row["label"]: row["metrics"]["si-sdr"]
        for row in parse_rows(run_table('metrics = "si-sdr"\nbaseline = "base"\n' + ALL_ROWS))
    }
    assert {label: cell["mark"] for label, cell in cells.items()} == {"poor": "‡", "base": "", "copy": "", "Ours": ""}
    assert cells["Ours"]["test"]["low"] < 0 < cells["Ours"]["test"]["difference"]  # its two seeds are 3.5 dB apart
    [comparison] = json.loads(cli("compare base poor --metric si-sdr --format json").stdout)["comparisons"]
    assert cells["poor"]["test"]["p"] == comparison["metrics"]["si-sdr"]["p"] < cells["poor"]["test"]["holm"]
    assert cells["Ours"]["test"]["difference"] == pytest.approx(cells["Ours"]["mean"] - cells["base"]["mean"])


def test_seeds_with_identical_outputs_count_once(run_table):
    spec = 'metrics = "si-sdr"\n[[rows]]\nlabel = "Sampler"\nsystems = ["base", "copy"]'
    text = run_table(spec, "markdown").stdout
    assert "copy left out, for outputs identical to another" in text and "±" not in text


@pytest.mark.slow
def test_by_group_sort_and_show_keys(run_table, bench):
    spec = 'metrics = "si-sdr"\nby = "snr"\nsort = "si-sdr"\ndigits = 1\nshow = ["rank", "trials", "intervals"]\n'
    spec += ALL_ROWS.replace('"poor"', '"poor"\ngroup = "Old"').replace('"base"', '"base"\ngroup = "Old"')
    records = list(csv.DictReader(io.StringIO(run_table(spec, "csv").stdout)))
    assert [(record["section"], record["rank"], record["system"]) for record in records] == [
        *(("Old", "2", "base"), ("Old", "4", "poor"), ("", "1", "Ours"), ("", "2", "copy"))
    ]
    assert [name for name in records[0] if name.endswith("/trials")] == [f"snr = {n}/trials" for n in (-5, 0, 5, 10)]
    estimate = bench.leaderboard(by=["snr"])[0].row("base", snr="10").metrics["si-sdr"]
    assert [float(records[0][f"snr = 10/si-sdr{suffix}"]) for suffix in ("", "_low")] == pytest.approx(
        [estimate.mean, estimate.low]
    )
    assert f"| {estimate.mean:.1f} (" in run_table(spec, "markdown").stdout


def test_reported_row_is_marked_and_not_ranked(run_table):
    reported_row = '[[rows]]\nlabel = "Theirs"\nreported = { si-sdr = 99.0 }\nsource = "Its authors"\n'
    text = run_table(
        'metrics = ["si-sdr", "si-sdri"]\nbaseline = "base"\n' + ALL_ROWS + reported_row, "markdown"
    ).stdout
    assert "| Theirs† | 99.0 | – |" in text and "| Ours | **" in text
    assert "† Reported by Its authors" in text and "6 tests" in text


@pytest.mark.slow
def test_subset_run_limits_the_trials_with_a_note(run_table, bench):
    subset_mean = (
        bench.score(make_outputs(0.3), "short", suite=SUITE, limit=6, metrics=["si-sdr"]).rows[0].metrics["si-sdr"].mean
    )
    result = run_table('metrics = "si-sdr"\n[[rows]]\nsystems = "base"\n[[rows]]\nsystems = "short"')
    assert [row["metrics"]["si-sdr"]["mean"] for row in parse_rows(result)] == pytest.approx([subset_mean, subset_mean])
    assert "Only the 6 trials that all systems have in common" in result.stdout and "3 mixtures" in result.stdout

    spec = 'metrics = ["si-sdr", "si-sdri"]\n[[rows]]\nsystems = "base"\n[[rows]]\nsystems = "short"'
    assert "si-sdri was not measured for short" in run_table(spec, status=2).stderr
    assert [list(row["metrics"]) for row in parse_rows(run_table("gaps = true\n" + spec))] == [
        ["si-sdr", "si-sdri"],
        ["si-sdr"],
    ]


def test_incomplete_run_is_rejected_despite_older_complete_run(run_table, bench):
    incomplete_outputs = make_outputs(0.1) | {"m0-0": float("nan") * make_noise(0.25)}
    assert not bench.score(incomplete_outputs, "seed1", suite=SUITE, metrics=["si-sdr"]).complete
    assert "incomplete (1 failed)" in run_table('metrics = "si-sdr"\n' + SEED_ROW, status=2).stderr


@pytest.mark.slow
def test_largest_run_is_used_until_the_system_changes(run_table, bench, cli):
    spec = 'metrics = "si-sdr"\n[[rows]]\nsystems = "base"'
    [old_run] = bench.results.select_runs(systems=["base"])
    bench.score(make_outputs(INTERFERER_GAINS["base"]), "base", suite=SUITE, limit=4, metrics=["si-sdr"])
    original_estimate = parse_rows(run_table(spec))[0]["metrics"]["si-sdr"]
    assert original_estimate["trials"] == 24
    [new_run] = bench.score(make_outputs(0.01), "base", suite=SUITE, limit=4, metrics=["si-sdr"]).runs
    result = run_table(spec)
    assert parse_rows(result)[0]["runs"] == [new_run.run] and f"write {old_run.run} in place of base" in result.stderr
    assert parse_rows(run_table(spec.replace("base", old_run.run)))[0]["metrics"]["si-sdr"] == original_estimate
    [comparison] = json.loads(cli("compare poor base --format json").stdout)["comparisons"]
    assert comparison["metrics"]["si-sdr"]["b"] == pytest.approx(40, abs=1)
    for system_option in ("--system base", ""):
        records = json.loads(cli(f"trials {system_option} --format json").stdout)["trials"]
        assert {record["run"] for record in records if record["system"] == "base"} == {new_run.run}


@pytest.mark.slow
def test_outdated_run_on_another_suite_requires_its_id(run_table, bench, cli):
    for rate, suite_options in (8000, {"suite": SUITE}), (16000, {"limit": 2}):
        plugin = make_plugin(extractors={f"at-{rate}": make_extractor(lambda mixture, enrollment: mixture)})
        recipe = write_text("mine.toml", f'extractor = "at-{rate}"')
        Bench(plugins=[plugin], progress=False).run(recipe, metrics=["si-sdr"], **suite_options)
    old_run, new_run = bench.results.select_runs(systems=["mine"])
    assert f"write {old_run.run} in place of mine" in cli("compare base mine", status=2).stderr
    spec = 'metrics = "si-sdr"\ngaps = true\n[[rows]]\nsystems = "mine"\n'
    spec += '[[columns]]\nsuite = "demo"\n[[columns]]\nsuite = "noises"\n'
    assert "out of date" in run_table(spec, status=2).stderr
    assert [record["runs"] for record in parse_rows(run_table(spec + f'runs.mine = "{old_run.run}"'))] == [
        [new_run.run],
        [old_run.run],
    ]


def test_latest_run_is_used_even_if_incomplete(run_table, bench, cli):
    incomplete_outputs = make_outputs(0.01)
    del incomplete_outputs[SUITE.trials[0].id]
    [new_run] = bench.score(incomplete_outputs, "base", suite=SUITE, metrics=["si-sdr"]).runs
    assert f"{new_run.run} of base is incomplete" in cli("compare poor base", status=1).stdout
    [worst, *_] = json.loads(cli("trials --system base --worst si-sdr --format json").stdout)["trials"]
    assert worst["run"] == new_run.run and worst["failure"]


@needs_latex
def test_trials_fit_a_page_without_being_scaled_down(cli, scripted):
    latex = cli("trials --system cdcs-5 --worse-than bsrnn-tse --worst si-sdr --format latex").stdout
    assert "Output says: this is talker" in latex
    unscaled = latex.replace(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}", r"\mbox")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    assert unscaled != latex and "Overfull" not in str(
        compile_latex(write_text("trials.tex", rf"{preamble}{unscaled}x\end{{document}}"))
    )


@pytest.mark.slow
def test_two_suites_require_a_suite_key_or_separate_blocks(run_table, bench):
    bench.run("mixture", suite=SUITE, metrics=["si-sdr"])
    bench.run("mixture", limit=2, metrics=["si-sdr"])
    row = '[[rows]]\nsystems = "mixture"\n'
    assert '  suite = "demo"\n' in run_table('metrics = "si-sdr"\n' + row, status=2).stderr
    blocks = 'metrics = "si-sdr"\n[[columns]]\nsuite = "demo"\nlabel = "A"\n[[columns]]\nsuite = "noises"\n'
    records = parse_rows(run_table(blocks + row))
    assert [(record["block"], record["metrics"]["si-sdr"]["trials"]) for record in records] == [
        ("A", 2),
        ("noises", 24),
    ]


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        (SEED_ROW, "'metrics' is required"),
        (SEED_ROW + 'metrics = "si-sdr"', "must come before the first [[rows]]"),
        ('metrics = "si-sdr"\n[[rows]]\nsystem = "base"', "Did you mean 'systems'"),
        ('metrics = "si-sdr"\n[rows]\nsystems = "base"', "double brackets"),
        ('metrics = "si-sdr"\nlabel = "My table"\n' + SEED_ROW, "title is its `caption`"),
        ('caption = "\\emph{a}"', "single quotes"),
        ('metrics = "sisdr"\n' + SEED_ROW, "Did you mean 'si-sdr'"),
        ('metrics = "si-sdr"\ngaps = true\n[[rows]]\nsystems = "bas"\n' + SEED_ROW, "Did you mean 'base'"),
        ('metrics = "si-sdr"\nbaseline = "base"\n' + SEED_ROW, "`baseline` must name exactly one row"),
        ('metrics = "si-sdr"\ndigits = { pesq = 1 }\n' + SEED_ROW, "`digits` has 'pesq'"),
        (
            'metrics = "si-sdr"\n' + SEED_ROW.replace("seed2", "seed1"),
            "in [[rows]] number 1, `systems` has 'seed1' twice",
        ),
        (
            'metrics = "si-sdr"\n' + SEED_ROW + '[[rows]]\nsystem = "base"',
            "in [[rows]] number 2, 'system' is not a known",
        ),
        ('metrics = "si-sdr"\n' + SEED_ROW + '[[rows]]\nlabel = "x"\nreported.pesq = 3', "of the metric 'pesq'"),
        ('metrics = "si-sdr"\n' + SEED_ROW + '[[rows]]\nlabel = "x"\nreported.si-sdr = nan', "Write a number"),
    ],
)
def test_invalid_spec_error_names_the_cause(run_table, spec, expected_message):
    assert expected_message in run_table(spec, status=2).stderr


@needs_latex
def test_text_is_escaped_unless_declared_as_latex(run_table):
    spec = r"""
        metrics = "si-sdr"
        caption = '100% of $x_1$ & \more'
        baseline = "base"
        by = "condition"
        show = ["rank", "trials", "intervals", "hashes"]
        [[rows]]
        group = "#1 α"
        label = { latex = '$\beta$-net', text = "β-net" }
        systems = "base"
        [[rows]]
        label = "[old]"
        reported."condition = clean".si-sdr = 3
        source = { latex = '\cite{key}' }
    """
    latex = run_table(spec.replace("        ", "") + SEED_ROW, "latex").stdout
    assert r"100\% of \$x\_1\$ \& \textbackslash{}more" in latex
    assert latex.count(r"$\beta$-net") == 2 and r"\cite{key}" in latex
    write_text(
        "t.tex", "\\documentclass{article}\\usepackage{booktabs,graphicx}\\begin{document}" + latex + "\\end{document}"
    )
    compile_latex("t.tex")


@pytest.mark.slow
def test_the_docs_spec_works_on_the_published_runs(cli):
    _, spec = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/tables.md").read_text("utf-8"))
    rows = parse_rows(cli("table --format json --from", ROOT / "leaderboard/results", write_text("spec.toml", spec)))
    assert [(row["block"], row["metrics"]["si-sdri"]["mark"]) for row in rows[2:4]] == [("Clean", "*"), ("Noisy", "*")]
    # The value on 2,000 trials, the most that have WER too.
    assert rows[2]["metrics"]["si-sdri"]["mean"] == pytest.approx(10.915, abs=0.001)


def copy_example():
    """Copy the example here, and return the arguments of each tse-bench command in its README, by the command."""
    shutil.copytree(ROOT / "examples/paper-table", ".", dirs_exist_ok=True)
    lines = re.findall(r"(?m)^ *tse-bench ([^>\n]*)", Path("README.md").read_text("utf-8").replace("\\\n", ""))
    return {line.split()[0]: line.replace("../..", shlex.quote(ROOT.as_posix())) for line in lines}


def assert_one_column_with_marks(latex):
    assert r"\begin{table}" in latex and latex.count("^{*}_{\\pm") == 3 and r"\ddagger" in latex
    # Without the scaling, LaTeX complains of a table that is wider than its column.
    write_text("table.tex", re.sub(r"\\resizebox.*", lambda _: r"\mbox{%", latex))
    assert "Overfull" not in compile_latex("paper")


@pytest.mark.slow
@needs_latex
def test_example_builds_pdf_from_two_seeds(cli, bench):
    """Short demo trials replace Libri2Mix TEST, with baselines that have the published names."""
    pytest.importorskip("pesq")
    commands = copy_example()
    clips = [
        {name: load_audio(getattr(trial, name))[8000:32000] for name in ("target", "interferer")} for trial in DEMO[::2]
    ]
    write_manifest(
        "suite.csv", *(sources | {"mixture": sources["target"] + sources["interferer"]} for sources in clips)
    )
    for name, gain in {"mixture": 1, "bsrnn-tse": 0.4, "cdcs-plus": 0.3, "seed1": 0.05, "seed2": 0.0501}.items():
        for index, sources in enumerate(clips):
            save_audio(f"outputs/{name}/t{index}.wav", sources["target"] + gain * sources["interferer"])
        line = commands["score"].replace("$seed", name).partition("--suite")[0]
        cli(line if "seed" in name else line.replace("ours-", ""), "--suite", "suite.csv")
    assert_one_column_with_marks(cli(commands["table"], "--suite", "suite.csv").stdout)


@pytest.mark.slow
def test_example_uses_published_baselines(cli, bench):
    """Published runs replace the seeds: first two on all trials, then two that beat CDCS-5 on its 2,000."""
    commands = copy_example()
    cli("", *shlex.split(commands["import"]))
    spec = Path("table.toml").read_text("utf-8")
    write_text("table.toml", spec.replace("ours-seed1", "bsrnn-tse").replace("ours-seed2", "mixture"))
    full_output = cli(commands["table"]).stdout
    assert "3,000 mixtures" in full_output and "10.98" in full_output and r"\ddagger" in full_output

    spec = spec.replace("cdcs-plus", "cdcs-5").replace("ours-seed1", "cdcs-plus")
    write_text("table.toml", "gaps = true\n" + spec.replace("ours-seed2", "bsrnn-context"))
    result = cli(commands["table"])
    assert "1,000 mixtures" in result.stdout and "$10.30$" in result.stdout
    assert "paired test over mixtures and seeds" in result.stdout
