"""`prepare`: resolving and fetching the downloads of a suite, a model set and a panel."""

import logging
from collections.abc import Sequence
from pathlib import Path

from .._config.model_sets import ModelSet
from .._config.panels import Panel
from .._config.parts import METHODS, PartFactory
from .._config.toml_layers import NameOrFile
from .._plugins.registry import Registration, Registry
from ..contracts.downloads import Download
from ..contracts.weights import Weights
from ..errors import InputError, format_list
from ..io.downloads import fetch_download, get_file_name
from ..utils.digests import compute_sha256
from ..utils.progress import Progress

log = logging.getLogger("tse_bench")


def prepare_downloads(
    parts: PartFactory,
    progress: Progress,
    *,
    suite: str | None = None,
    split: str | None = None,
    data: Path | None = None,
    models: NameOrFile | None = None,
    judges: NameOrFile | None = None,
    archives: Sequence[Path] = (),
) -> None:
    """Fetch what a suite, a model set and a panel need. `Bench.prepare` explains the arguments."""
    downloads = _get_suite_downloads(parts.registry, suite, split, data, progress) if suite else []
    model_set = ModelSet.load(parts.registry, models) if models else None
    if model_set and (registration := parts.registry.get_registrations("download").get(model_set.name)):
        downloads += [
            (download, Path.home() / ".cache" / "tse-bench") for download in registration.resolve_factory()(None)
        ]

    all_downloads = [download for download, _ in downloads]
    archive_by_url = {url: archive for archive in archives for url in _match_archive(archive, all_downloads)}
    for terms in dict.fromkeys(download.terms for download in all_downloads if download.terms):
        progress.print_message(terms)
    for download, directory in downloads:
        fetch_download(download, directory, progress, archive_by_url.get(download.url))
    _load_parts(parts, model_set, judges, progress)


def _get_suite_downloads(
    registry: Registry, suite: str, split: str | None, data: Path | None, progress: Progress
) -> list[tuple[Download, Path]]:
    if suite not in registry.get_registrations("download"):
        name = suite if Path(suite).exists() else registry.get_registration("suite", suite).name
        progress.print_message(f"The suite '{name}' has nothing to download.")
        return []
    if split is None or data is None:
        raise InputError(f"Preparing '{suite}' needs --split, and --data for where to put it.")
    return [(download, data) for download in registry.get_registration("download", suite).resolve_factory()(split)]


def _match_archive(archive: Path, downloads: Sequence[Download]) -> list[str]:
    """Return the URLs that `archive` replaces: by checksum, or else by file name, which need not be unique."""
    if not archive.is_file():
        raise InputError(f"The archive {archive} is not a file.")
    checksum = compute_sha256(archive)
    urls = [download.url for download in downloads if download.sha256 == checksum]
    urls = urls or [download.url for download in downloads if get_file_name(download) == archive.name]
    if not urls:
        heading = f"{archive} has neither the name nor the checksum of anything that this command would download:"
        raise InputError(format_list(heading, [download.url for download in downloads] or ["nothing"]))
    return urls


def _load_parts(parts: PartFactory, model_set: ModelSet | None, judges: NameOrFile | None, progress: Progress) -> None:
    """Load every part that takes weights from the set or the panel. That fetches them, and validates them."""
    required_parts = list(Panel.load(parts, judges).judges.values()) if judges else []
    if model_set:
        error_messages = []
        registrations = [
            registration for kind in METHODS for registration in parts.registry.get_registrations(kind).values()
        ]
        for registration in filter(_has_role, registrations):
            try:
                required_parts.append(parts.get_part(registration.kind, {"use": registration.name}, model_set))
            except InputError as error:
                error_messages.append(str(error))
        for message in dict.fromkeys(error_messages):
            log.warning(message)
    for part in dict.fromkeys(required_parts):
        if part.instance:
            progress.print_message(f"Ready: {part}")


def _has_role(registration: Registration) -> bool:
    """Whether a part takes its weights from the model set by default."""
    defaults = [field.default for field in registration.options.model_fields.values()] if registration.options else []
    return any(isinstance(default, Weights) and default.source.startswith("@") for default in defaults)
