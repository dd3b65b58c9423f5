"""Shared matplotlib settings, a style for each series, and saving figures."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, override

import matplotlib
from matplotlib.figure import Figure as MatplotlibFigure

from tse_bench import InputError
from tse_bench.utils.files import check_replaceable, write_atomically

# Okabe and Ito's colour-blind-safe palette, without yellow. The three lengths are coprime, so no pair recurs early.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9"]
MARKERS = "os^DvPX<>p*"
DASHES = ["-", "--", "-.", ":"]

_SETTINGS = matplotlib.RcParams(
    {
        "text.parse_math": False,  # a system's name is not a formula
        "text.usetex": False,
        "font.size": 9,
        "xtick.labelsize": 8,
        "ytick.labelsize": 8,
        "legend.fontsize": 8,
        "axes.edgecolor": "#5a6572",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "grid.color": "#e4e8ed",
        "xtick.color": "#3c4550",
        "ytick.color": "#3c4550",
        "savefig.dpi": 300,
        "svg.fonttype": "path",
        "svg.hashsalt": "tse-bench",
        "pdf.fonttype": 42,  # embedded TrueType, in place of the default Type 3
    }
)


class Style(NamedTuple):
    """How one series is drawn."""

    colour: str
    marker: str
    dashes: str


class StyledFigure(MatplotlibFigure):
    """A figure whose `savefig` applies the font settings, which matplotlib reads only when it saves."""

    @override
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context(_SETTINGS):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=150)
        return buffer.getvalue()


def assign_styles(names: Iterable[str]) -> dict[str, Style]:
    """Return a style for each of `names`. Up to 44 styles differ in marker or dashes, and so without colour."""
    return {
        name: Style(COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)], DASHES[index % len(DASHES)])
        for index, name in enumerate(dict.fromkeys(names))
    }


@contextmanager
def apply_style() -> Iterator[None]:
    """Apply the settings while a figure is laid out. Only `savefig` warns about glyphs that the font lacks."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render_svg(figure: MatplotlibFigure) -> bytes:
    """Return `figure` as a reproducible SVG file for a page: it has no background, and the browser draws its text."""
    buffer = io.BytesIO()
    with apply_style(), matplotlib.rc_context({"svg.fonttype": "none"}):
        MatplotlibFigure.savefig(figure, buffer, format="svg", transparent=True, metadata={"Date": None})
    return buffer.getvalue()


def check_plot_replaceable(path: Path) -> None:
    """Raise `InputError` if `path` is an existing file whose metadata does not name Matplotlib as its creator."""
    check_replaceable(path, "a Matplotlib plot", lambda file: b"Matplotlib v" in file.read_bytes())


def save_figure(figure: MatplotlibFigure, path: Path) -> None:
    """Write `figure` to `path`, whose suffix chooses the format: .pdf, .svg or .png."""
    if (suffix := path.suffix.lower()) not in (".pdf", ".svg", ".png"):
        raise InputError(f"The path of a figure must end in .pdf, .svg or .png, got {path}.")
    check_plot_replaceable(path)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=suffix.removeprefix("."))
