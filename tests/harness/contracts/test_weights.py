"""Weights from Hugging Face's cache, served by a local mock server, and from a clone on Windows."""

import functools
import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import huggingface_hub
import pytest

from tse_bench import InputError, Weights
from tse_bench_plugins import model_sets

COMMIT = "c" * 40
FILES = {"config.json": b"{}", "vocab.txt": b"a b", "model.safetensors": b"weights", "campplus.onnx": b"graph"}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        if not self.server.online:
            self.send_error(404)
            return
        if "/resolve/" in self.path:
            body = FILES[self.path.rpartition("/")[2]]
        elif "/tree/" in self.path:
            file_list = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in FILES.items()
            ]
            body = json.dumps(file_list).encode()
        else:
            body = json.dumps({"id": "lab/model", "sha": COMMIT}).encode()
        self.send_response(200)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture
def hub(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.request_count, server.online = 0, True
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("cache").absolute()))
        for name in "snapshot_download", "hf_hub_download":
            endpoint_options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
            monkeypatch.setattr(
                huggingface_hub, name, functools.partial(getattr(huggingface_hub, name), **endpoint_options)
            )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("cached", [["config.json"], ["config.json", "model.safetensors"]])
@pytest.mark.parametrize("source", ["lab/model", f"lab/model@{COMMIT}", "lab/model:vocab.txt,model.safetensors"])
def test_partly_cached_model_is_completed_and_then_needs_no_network(hub, source, cached):
    for name in cached:
        huggingface_hub.hf_hub_download("lab/model", name)
    snapshot = Weights(source).path
    assert all((snapshot / name).read_bytes() == FILES[name] for name in ("vocab.txt", "model.safetensors"))
    hub.request_count = 0
    assert Weights(source).path == snapshot
    assert hub.request_count == 0


def test_offline_cached_model_requires_its_weights(hub):
    huggingface_hub.hf_hub_download("lab/model", "config.json")
    hub.online = False
    with pytest.raises(InputError, match=r"model\.safetensors is neither in the cache"):
        _ = Weights("lab/model").path
    hub.online = True
    weights = huggingface_hub.hf_hub_download("lab/model", "model.safetensors")
    hub.online = False
    assert Weights("lab/model").path == Path(weights).parent


def test_a_path_into_the_cache_keeps_its_suffix(hub):
    weights = Weights.locate(huggingface_hub.hf_hub_download("lab/model", "campplus.onnx"))
    assert (weights.path.name, weights.path.read_bytes()) == ("campplus.onnx", b"graph")


def test_crlf_line_endings_do_not_change_the_digest():
    judge = shutil.copytree(Path(model_sets.__file__).parent / "compact" / "judge", Path("judge"))
    expected = Weights.locate("judge").digest
    (judge / "config.json").write_bytes((judge / "config.json").read_bytes().replace(b"\n", b"\r\n"))
    assert Weights.locate("judge").digest == expected


def test_pattern_resolves_to_its_only_match_or_else_to_the_directory(hub):
    assert Weights("lab/model:*.onnx").path.read_bytes() == b"graph"
    assert (Weights("lab/model:c*").path / "config.json").is_file()
    with pytest.raises(InputError, match=r"'lab/model:\*\.pt' matches no file"):
        _ = Weights("lab/model:*.pt").path
