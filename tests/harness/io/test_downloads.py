"""Downloads from a server on this machine that simulates network failures."""

import hashlib
import http.server
import io
import random
import tarfile
import threading
from pathlib import Path

import pytest

from tse_bench import Download, InputError
from tse_bench._datasets.preparation import _match_archive
from tse_bench.io.downloads import fetch_download
from tse_bench.utils.progress import Progress

SPEECH = random.Random(0).randbytes(50_000)


def build_archive(*names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in names:
            item = tarfile.TarInfo(name)
            item.size = len(SPEECH)
            tar.addfile(item, io.BytesIO(SPEECH))
    return buffer.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    """Applies the next of the server's `faults` to each request, and responds normally when none is left."""

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = 0 if fault == "no ranges" else int(self.headers.get("Range", "0").removeprefix("bytes=").strip("-"))
        self.server.starts.append(start)
        body = self.server.body[start:]
        if isinstance(fault, int) or not body:
            self.send_error(fault or 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{start + len(body)}")
        self.end_headers()
        self.wfile.write(body[:10_000] if fault in ("drop", "stall") else body)
        if fault == "stall":
            self.server.shutdown_event.wait()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 1000)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.body, http_server.faults, http_server.starts = build_archive("corpus/dev/a.flac"), [], []
        http_server.shutdown_event = threading.Event()
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield http_server
        http_server.shutdown_event.set()
        http_server.shutdown()


def fetch_files(server):
    url, checksum = f"http://127.0.0.1:{server.server_port}/dev.tar.gz", hashlib.sha256(server.body).hexdigest()
    fetch_download(
        Download(url=url, sha256=checksum, place="dev", members=("dev",)), Path("data"), Progress(is_enabled=False)
    )
    return {path.as_posix(): path.read_bytes() for path in Path("data").rglob("*") if path.is_file()}


def test_download_resumes_after_disconnect_timeout_and_503(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT", 1)
    server.faults = ["drop", "stall", 503]
    assert fetch_files(server) == {"data/dev/a.flac": SPEECH}
    assert server.starts == [0, 10_000, 20_000, 20_000]


@pytest.mark.parametrize(("fault", "start"), [(None, 10_000), ("no ranges", 0)])
def test_a_later_command_resumes_if_the_server_can(server, fault, start):
    server.faults = ["drop", 403, fault]
    with pytest.raises(InputError, match="status 403\nRun the same command again"):
        fetch_files(server)
    assert not Path("data/dev").exists()
    assert fetch_files(server) == {"data/dev/a.flac": SPEECH}
    assert server.starts[-1] == start


def test_html_response_is_reported_and_deleted(server):
    valid_body, server.body = server.body, b"<!DOCTYPE html><html><head><title>Google Drive - Quota exceeded</title>"
    with pytest.raises(InputError, match=r"(?s)web page \('Google Drive - Quota exceeded'\).*--archive"):
        fetch_files(server)
    server.body = valid_body
    assert fetch_files(server) == {"data/dev/a.flac": SPEECH}


def test_empty_destination_directory_is_filled(server):
    Path("data/dev/empty").mkdir(parents=True)
    assert fetch_files(server) == {"data/dev/a.flac": SPEECH}


def test_unpacking_stays_in_its_directory(server):
    valid_body, server.body = server.body, build_archive("dev/../../../../../escaped")
    with pytest.raises(InputError, match="outside its directory"):
        fetch_files(server)
    assert not list(Path().rglob("escaped"))
    server.body = valid_body
    assert fetch_files(server) == {"data/dev/a.flac": SPEECH}


def test_archives_with_the_same_name_are_matched_by_checksum():
    downloads = [
        Download(
            url=f"http://127.0.0.1/{name}/metadata.json", sha256=hashlib.sha256(name.encode()).hexdigest(), place=name
        )
        for name in "ab"
    ]
    Path("metadata.json").write_text("b")
    assert _match_archive(Path("metadata.json"), downloads) == [downloads[1].url]
