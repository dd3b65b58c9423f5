"""Rendering templates, and writing the pages into a directory without overwriting the user's files."""

from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import jinja2

from tse_bench import InputError, Report
from tse_bench.contracts.notes import format_notes
from tse_bench.contracts.tables import Table
from tse_bench.errors import format_count
from tse_bench.utils.files import check_replaceable

from ..formats import latex, text
from .listening.audio_previews import COLOUR_GRADIENT, MAX_DB, MIN_DB
from .media import Media
from .tables import format_signed, lay_out_table

_PACKAGE_DIRECTORY = Path(__file__).parent
_STYLESHEETS = ("base", "tables", "listening", "pages", "print")
_SIGNATURE = b'<meta name="generator" content="tse-bench">'


class Pages:
    """A context manager that collects rendered pages, and writes them when the block ends without an error.

    Args:
        directory: The output directory. Files in it that tse-bench did not write are preserved.
        stale_pattern: A glob pattern for pages of an earlier build, which are deleted unless they are rendered again.
    """

    def __init__(self, directory: Path, *, stale_pattern: str = "") -> None:
        self.directory = directory
        self.media = Media(directory)
        self._stale_pattern = stale_pattern
        self._html_by_path: dict[Path, str] = {}
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters |= {
            "format_notes": format_notes,
            "format_count": format_count,
            "format_thousands": "{:,}".format,
        }
        self._environment.globals |= {
            "version": metadata.version("tse-bench"),
            "get_stylesheet_url": cache(partial(self._add_static_bundle, *(f"{name}.css" for name in _STYLESHEETS))),
            "get_script_url": cache(self._add_static_bundle),
            "colour_key": (format_signed(MIN_DB), COLOUR_GRADIENT, format_signed(MAX_DB)),
            "lay_out_table": lay_out_table,
            "add_downloads": self._add_downloads,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type:
            return
        existing_pages = {path for path in self.directory.glob("*.html") if _is_generated_page(path)}
        other_pages = existing_pages - self._html_by_path.keys()
        stale_pages = {path for path in other_pages if self._stale_pattern and path.match(self._stale_pattern)}
        if conflicts := sorted(other_pages - stale_pages):
            raise InputError(
                f"{conflicts[0]} is part of another report, which this one would break. Choose another directory."
            )
        for path, html in self._html_by_path.items():
            path.write_text(html, encoding="utf-8")
        for path in stale_pages:
            path.unlink()
        (self.directory / ".nojekyll").touch()
        self.media.remove_unused()

    def add_page(self, name: str, template: str, *, title: str, **context: Any) -> Path:
        """Render a page, and return its path.

        Args:
            name: The page's file name, such as `index.html`.
            template: The name of its template.
            title: The HTML title.
            context: The template's variables.
        """
        path = self.directory / name
        check_replaceable(path, "a page of tse-bench", _is_generated_page)
        self._html_by_path[path] = self._environment.get_template(template).render(title=title, **context)
        return path

    def _add_static_bundle(self, *names: str) -> str:
        """Store the concatenation of the files `names` in `static/`, and return its URL."""
        data = b"\n".join((_PACKAGE_DIRECTORY / "static" / name).read_bytes() for name in names)
        return self.media.add(data, names[0].rpartition(".")[2])

    def _add_downloads(self, table: Table) -> dict[str, str]:
        """Store `table` as CSV and LaTeX, and return the URLs by format name."""
        report = Report([table], {})
        files = {"CSV": (text.format_csv(report), "csv"), "LaTeX": (latex.render_latex(report), "tex")}
        return {
            format_name: self.media.add(data.encode(), extension, name=table.title)
            for format_name, (data, extension) in files.items()
        }


def _is_generated_page(page: Path) -> bool:
    return page.is_file() and _SIGNATURE in page.read_bytes()
