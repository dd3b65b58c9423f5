"""Every command replaces only a file of the kind that it writes."""

from pathlib import Path

import pytest

from helpers import make_noise, save_audio, write_text

OUTPUTS = {
    "freeze expected.toml": "expected.toml",
    "check frozen.toml --junit check.xml": "check.xml",
    "export runs.parquet": "runs.parquet",
    "extract input.wav input.wav --system mixture -o output.wav": "output.wav",
    "paper figure2 --judges scripted -o figure.pdf": "figure.pdf",
    "paper figure2 --judges scripted -o figure.svg": "figure.svg",
    "paper figure2 --judges scripted -o figure.png": "figure.png",
    "listen --system cdcs-5 --limit 1 -o .": "listen.html",
}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "filename"), OUTPUTS.items())
def test_only_an_empty_file_or_an_earlier_output_is_replaced(cli, scripted, command, filename):
    cli("freeze frozen.toml --system cdcs-5 --metric si-sdr")
    save_audio("input.wav", make_noise())
    write_text(filename, "<notes>user data</notes>")
    assert filename in cli(command, status=2).stderr
    assert Path(filename).read_text() == "<notes>user data</notes>"
    write_text(filename, "")
    cli(command)
    assert Path(filename).stat().st_size
    cli(command)


def test_junit_does_not_replace_the_checked_table(cli, scripted):
    cli("freeze frozen.toml")
    original_text = Path("frozen.toml").read_text()
    assert "not a JUnit report" in cli("check frozen.toml --junit frozen.toml", status=2).stderr
    assert Path("frozen.toml").read_text() == original_text
