"""The files that pages refer to: styles, scripts, plots, audio and downloads."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure as MatplotlibFigure

MEDIA_DIRECTORY = "tse-bench-files"
_GENERATED_NAME = re.compile(r"([a-z0-9-]+-)?[0-9a-f]{16}\.\w+")


class Media:
    """A directory of content-addressed files beside the pages, so that browser caches never serve a stale file."""

    def __init__(self, site_directory: Path) -> None:
        self.directory = site_directory / MEDIA_DIRECTORY
        self._added_names: set[str] = set()

    def add(self, data: bytes, extension: str, *, name: str = "") -> str:
        """Store a file, and return its URL relative to the pages.

        Args:
            data: The file's content.
            extension: The file name extension, without the dot.
            name: A file name prefix, for downloads.
        """
        file_name = f"{slugify(name)}-{hashlib.sha256(data).hexdigest()[:16]}.{extension}".lstrip("-")
        if file_name not in self._added_names:
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / file_name).write_bytes(data)
            self._added_names.add(file_name)
        return f"{MEDIA_DIRECTORY}/{file_name}"

    def add_plot(self, figure: MatplotlibFigure) -> str:
        """Store a matplotlib `figure` as an SVG file, and return its URL."""
        from ..plotting import render_svg

        return self.add(render_svg(figure), "svg")

    def remove_unused(self) -> None:
        """Delete the files that earlier builds left and this one has not added."""
        for path in self.directory.iterdir():
            if _GENERATED_NAME.fullmatch(path.name) and path.name not in self._added_names:
                path.unlink()


def slugify(text: str) -> str:
    """Return the Latin letters and digits of `text`, joined by hyphens, for use in a file name or URL."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:60].rstrip("-")
