"""`prepare`, against a local HTTP server."""

import functools
import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import huggingface_hub
import pytest

import published
from helpers import load_speech, save_audio
from tse_bench import InputError
from tse_bench_plugins.model_sets import downloads as paper_downloads
from tse_bench_suites import librispeech
from tse_bench_suites.librimix import downloads

PREPARE_COMMAND = "prepare --suite libri2mix-noisy --split dev --data fetched --models none.toml --judges none.toml"


def compute_sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture
def server(data, monkeypatch):
    """Serve the test corpus under the URL paths of the published one."""
    Path("none.toml").touch()
    served = {
        "metadata/Libri2Mix/libri2mix_dev-clean.csv": data / "libri2mix_dev-clean.csv",
        "egs/libri2mix/data/wav8k/min/dev/map_mixture2enrollment": data / "dev/map_mixture2enrollment",
        "lst/libri2mix/cv_aux.lst": data / "dpccn/cv_aux.lst",
        "dev-clean.tar.gz": shutil.make_archive("speech", "gztar", data, "LibriSpeech"),
    }
    for url_path, source in served.items():
        Path("www", url_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, Path("www", url_path))
    Path("www/metadata/Libri2Mix/libri2mix_dev-clean_info.csv").write_text("mixture_ID,speaker_1_sex,speaker_2_sex\n")
    save_audio(data / "wham_noise/tr/unwanted.wav", load_speech())
    save_audio(data / "wham_noise/tt/0.wav", load_speech())
    shutil.make_archive("www/wham_noise", "zip", data, "wham_noise")
    for name in downloads.SHA256:
        for path in Path("www").rglob(name):
            monkeypatch.setitem(downloads.SHA256, name, compute_sha256(path))
    monkeypatch.setitem(librispeech.SHA256, "dev-clean", compute_sha256("www/dev-clean.tar.gz"))

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path("www").absolute())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        for url_constant in "LIBRIMIX_URL", "SPEAKERBEAM_URL", "DPCCN_URL", "OPENSLR_URL", "WHAM_URL":
            module = librispeech if url_constant == "OPENSLR_URL" else downloads
            monkeypatch.setattr(module, url_constant, f"http://127.0.0.1:{http_server.server_port}")
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield http_server
        http_server.shutdown()


def test_a_prepared_suite_runs_without_the_server(cli, server):
    stderr = cli(PREPARE_COMMAND).stderr
    assert "CC BY-NC 4.0" in stderr and "may not be redistributed" in stderr
    assert not Path("fetched/wham_noise/tr").exists()
    assert not list(Path("fetched").glob(".*"))

    shutil.rmtree("www")
    assert "Downloading" not in cli(PREPARE_COMMAND).stderr
    cli("run --system mixture --metric si-sdr --suite libri2mix-noisy --split dev --data fetched")


@pytest.mark.parametrize("suite", ["libri2mix-dpccn-clean", "libri2mix-dpccn-noisy"])
def test_dpccn_suite_is_prepared_without_the_speakerbeam_map(cli, bench, server, suite):
    assert "Apache License" in cli(PREPARE_COMMAND.replace("libri2mix-noisy", suite)).stderr
    assert not Path("fetched/dev").exists()
    assert len(bench.suite(suite, data="fetched", split="dev").trials) == 3


def test_corrupt_download_is_rejected_and_removed(cli, server):
    Path("www/dev-clean.tar.gz").write_bytes(b"something else")
    assert "SHA256" in cli(PREPARE_COMMAND, status=2).stderr
    assert not Path("fetched/LibriSpeech/dev-clean").exists()


def test_training_noise_is_added_to_existing_noise(cli, server, monkeypatch):
    cli(PREPARE_COMMAND)
    monkeypatch.setattr(downloads, "list_speech_downloads", lambda split: [])
    cli(PREPARE_COMMAND.replace("dev", "train"))
    assert sorted(path.name for path in Path("fetched/wham_noise").iterdir()) == ["cv", "tr", "tt"]


def test_local_archives_are_used_and_preserved(cli, server):
    Path("fetched").mkdir()
    archive_paths = (
        Path("www/wham_noise.zip").rename("fetched/wham_noise.zip"),
        Path("www/dev-clean.tar.gz").rename("renamed"),
    )
    assert "neither the name nor the checksum" in cli(PREPARE_COMMAND, "--archive", "none.toml", status=2).stderr
    cli(PREPARE_COMMAND, "--archive", "renamed")
    assert all(path.exists() for path in archive_paths)
    cli("run --system mixture --metric si-sdr --suite libri2mix-noisy --split dev --data fetched")


def test_existing_user_file_is_preserved(cli, server):
    Path("fetched").mkdir()
    Path("fetched/libri2mix_dev-clean.csv").write_text("mine")
    assert "not the published file" in cli(PREPARE_COMMAND).stderr
    assert Path("fetched/libri2mix_dev-clean.csv").read_text() == "mine"


@pytest.mark.slow
def test_prepared_models_need_no_network(cli, server):
    assert "Ready: generator 'qwen-tse'" in cli("prepare").stderr
    requests = []
    server.RequestHandlerClass = lambda *arguments: requests.append(arguments)
    hub_environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
    subprocess.run([sys.executable, "-m", "tse_bench", "prepare"], env=os.environ | hub_environment, check=True)
    assert not requests


def test_model_download_error_suggests_alternative(server):
    hub_environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "empty"}
    command = [sys.executable, "-m", "tse_bench", "run", "--system", "sepformer-select"]
    process = subprocess.run(command, env=os.environ | hub_environment, capture_output=True, text=True)
    assert process.returncode == 2
    assert "could not be downloaded" in process.stderr and "name a directory" in process.stderr


@pytest.mark.slow
def test_paper_extractor_download_completes_partial_directory(bench, server, monkeypatch):
    for name in "spk_emb_100", "tfmap_context_100", "spk_emb_causal_100":
        published.write_wesep(f"archive/pretrained/{name}", "wesep-small")
    shutil.make_archive("www/wesep", "zip", "archive")
    monkeypatch.setattr(paper_downloads, "ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/wesep.zip")
    monkeypatch.setattr(paper_downloads, "SHA256", compute_sha256("www/wesep.zip"))
    for home in "HOME", "USERPROFILE":
        monkeypatch.setenv(home, str(Path.cwd()))
    shutil.copytree("archive/pretrained/spk_emb_100", ".cache/tse-bench/wesep/spk_emb_100")
    Path(".cache/tse-bench/wesep/spk_emb_100/avg_model.pt").unlink()
    Path(".cache/tse-bench/wesep/tfmap_context_100").mkdir()
    no_hub = functools.partial(huggingface_hub.snapshot_download, endpoint=f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", no_hub)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    with pytest.raises(InputError, match="CosyVoice3"):  # which comes next
        bench.prepare(models="paper", judges=None)
    assert sorted(os.listdir(".cache/tse-bench/wesep")) == ["spk_emb_100", "tfmap_context_100"]  # noqa: PTH208
    assert len(bench.extract(load_speech(), load_speech(), "cdcs-2", models="paper").audio) == len(load_speech())
