"""Fetching one `Download` to its destination, from the network or from a local archive."""

import gzip
import re
import shutil
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import urlsplit

from ..contracts.downloads import Download
from ..errors import InputError
from ..utils.digests import compute_digest, compute_sha256
from ..utils.progress import Progress

_RETRY_DELAYS_SECONDS = (2, 10, 30)
_CONTENT_ERRORS = (ValueError, EOFError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def get_file_name(download: Download) -> str:
    """Return the last component of the URL's path."""
    return PurePosixPath(urlsplit(download.url).path).name


def fetch_download(download: Download, directory: Path, progress: Progress, local_copy: Path | None = None) -> None:
    """Add the missing files at the destination. Each appears atomically, and none is overwritten.

    Args:
        download: What to fetch.
        directory: The base of `download.place`.
        progress: Receives the status messages.
        local_copy: The user's copy of the file at `download.url`. It is only read.
    """
    from filelock import FileLock

    destination = directory / download.place
    if _is_complete(download, destination):
        is_single_file = not download.members and destination.is_file()
        is_modified = is_single_file and download.sha256 not in (None, compute_sha256(destination))
        progress.print_message(f"Kept {destination}" + (", which is not the published file." if is_modified else ""))
        return
    if download.members and not local_copy:
        local_archives = (parent / get_file_name(download) for parent in (directory, destination.parent))
        local_copy = next((path for path in local_archives if path != destination and path.is_file()), None)

    download_directory = directory / f".download-{compute_digest(download.url)[:12]}"  # a later command resumes from it
    try:
        download_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(download_directory / "lock"):
            if not _is_complete(download, destination):  # another command may have fetched it meanwhile
                _fetch_into(destination, download, download_directory, progress, local_copy)
    except OSError as error:
        raise InputError(f"Could not download {download.url} to {destination}: {error}") from error
    finally:
        is_resumable = any(_has_content(download_directory / name) for name in ("part", "whole"))
        if _is_complete(download, destination) or not is_resumable:
            shutil.rmtree(download_directory, ignore_errors=True)


def _is_complete(download: Download, destination: Path) -> bool:
    required_paths = download.needs or (download.members if len(download.members) > 1 else ("",))
    return all(_has_content(destination / path) for path in required_paths)


def _has_content(path: Path) -> bool:
    """False for what a failed attempt leaves: an empty file, or a directory with no visible content."""
    if path.is_dir():
        return any(_has_content(item) for item in path.iterdir() if not item.name.startswith("."))
    return path.is_file() and path.stat().st_size > 0


def _fetch_into(
    destination: Path, download: Download, download_directory: Path, progress: Progress, local_copy: Path | None
) -> None:
    progress.print_message(f"Using {local_copy}" if local_copy else f"Downloading {download.url}")
    file = local_copy or _download_url(download.url, download_directory, show_progress=progress.is_enabled)
    with tempfile.TemporaryDirectory(dir=download_directory) as temporary_directory:
        try:
            _verify_file(file, download)
            if download.members:
                fetched_path = _extract_members(file, download.members, Path(temporary_directory))
            else:
                fetched_path = file.copy_into(temporary_directory)
        except _CONTENT_ERRORS as error:
            if local_copy:
                raise InputError(f"{local_copy} cannot be used: {error}. Remove it, or fetch it again.") from error
            file.unlink()
            raise InputError(
                f"Could not fetch {download.url}: {error}.\n"
                "Try again later, or download it in a browser and pass it to `prepare` with --archive FILE."
            ) from error
        _move_missing_files(fetched_path, destination)
    if not _is_complete(download, destination):
        raise InputError(f"{download.url} does not contain all the files that {destination} requires.")


def _download_url(url: str, download_directory: Path, *, show_progress: bool) -> Path:
    """huggingface_hub's downloader accepts any URL, and resumes after a stall or a dropped connection."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils.tqdm import disable_progress_bars

    complete_file, partial_file = download_directory / "whole", download_directory / "part"
    retry_delays = list(_RETRY_DELAYS_SECONDS)
    while not complete_file.exists():
        try:
            with partial_file.open("ab") as file, nullcontext() if show_progress else disable_progress_bars():
                # A compressed transfer could not be resumed at a byte of the file.
                http_get(url, file, resume_size=file.tell(), headers={"Accept-Encoding": "identity"})
        except Exception as error:
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else 0
            if status >= 500 and retry_delays:
                time.sleep(retry_delays.pop(0))
                continue
            if status != 416:  # which means that no byte was left to fetch
                cause = f"the server responded with status {status}" if status else (str(error) or type(error).__name__)
                raise InputError(
                    f"Could not fetch {url}: {cause}\nRun the same command again to resume, "
                    "or download it another way and pass it to `prepare` with --archive FILE."
                ) from error
        partial_file.replace(complete_file)
    return complete_file


def _verify_file(file: Path, download: Download) -> None:
    with file.open("rb") as stream:
        start = stream.read(10_000).decode(errors="replace")
    if re.match(r"\s*<(!doctype html|html)", start, re.IGNORECASE):
        title = re.search(r"<title>([^<]{1,100})</title>", start, re.IGNORECASE)
        title_suffix = f" ({title[1].strip()!r})" if title else ""
        raise ValueError(f"it is a web page{title_suffix}, as a host sends when a file's download quota is exceeded")
    if download.sha256 and (checksum := compute_sha256(file)) != download.sha256:
        raise ValueError(f"its SHA256 is {checksum}, and that of the published file is {download.sha256}")


def _extract_members(archive: Path, members: tuple[str, ...], temporary_directory: Path) -> Path:
    """Extract the directories or files named in `members`. Of several with one name, keep the shallowest."""
    paths_by_member: dict[str, set[Path]] = {name: set() for name in members}
    for name, content in _iterate_archive_files(archive):
        parts = PurePosixPath(name).parts
        depth = next((depth for depth, part in enumerate(parts, 1) if part in members), 0)
        if not depth or "__MACOSX" in parts:
            continue
        if name.startswith("/") or ".." in parts or re.search(r"[\\:]", name):
            raise ValueError(f"the archive's file '{name}' would be extracted outside its directory")
        path = temporary_directory.joinpath("all", *parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, 1 << 20)
        paths_by_member[parts[depth - 1]].add(temporary_directory.joinpath("all", *parts[:depth]))
    (output_directory := temporary_directory / "selected").mkdir()
    for name, paths in paths_by_member.items():
        if not paths:
            raise ValueError(f"the archive has no '{name}'")
        min(paths, key=lambda path: (len(path.parts), path)).replace(output_directory / name)
    return output_directory if len(members) > 1 else output_directory / members[0]


def _iterate_archive_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each regular file in a tar or zip `archive`."""
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for item in tar:
                if item.isfile() and (content := tar.extractfile(item)):
                    yield item.name, content
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zip_file:  # it checks the CRC of each file that is read
            for entry in zip_file.infolist():
                if not entry.is_dir():
                    with zip_file.open(entry) as content:
                        yield entry.filename, content
    else:
        raise ValueError("it is not a complete zip or tar archive")


def _move_missing_files(source: Path, destination: Path) -> None:
    """Move `source` to `destination`, or just the files that `destination` lacks."""
    if source.is_dir() and not destination.is_symlink():
        with suppress(OSError):
            destination.rmdir()  # if it is empty, the directory can be moved atomically
    if source.is_dir() and destination.is_dir():
        for item in list(source.iterdir()):
            _move_missing_files(item, destination / item.name)
    elif not _has_content(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.move(destination)
