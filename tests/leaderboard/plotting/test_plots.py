"""Drawing charts: every series can be told from the others, even at equal values and without colour."""

import io
import itertools

import matplotlib
import numpy as np
import pytest

from tse_bench import Figure, InputError
from tse_bench_leaderboard.plotting import Chart, ChartAxis, Mark, draw_charts, render_svg
from tse_bench_leaderboard.plotting.style import assign_styles

NAMES = [f"system-{number}" for number in range(20)]
X, Y = ChartAxis("x"), ChartAxis("y")
CURVE = [Mark(Figure(0), Figure(1, 0.5, 2)), Mark(Figure(5), Figure(2, 1, 4))]


def get_label_boxes(axes):
    assert [text.get_text() for text in axes.texts] == NAMES
    return [text.get_window_extent().padded(-1) for text in axes.texts]


def test_styles_differ_without_colour():
    assert len({(style.marker, style.dashes) for style in assign_styles(NAMES).values()}) == len(NAMES)


def test_equal_curves_are_offset_with_intervals_and_labels():
    figure = draw_charts([Chart(X, Y, dict.fromkeys(NAMES, CURVE))], width=5)
    [axes] = figure.axes
    assert len({line.get_transform().transform((0, 1))[0] for line in axes.lines}) == 20
    assert axes.collections[0].get_segments()[1].tolist() == [[5, 1], [5, 4]]
    assert axes.get_ylim()[1] > 4
    assert not any(a.overlaps(b) for a, b in itertools.combinations(get_label_boxes(axes), 2))
    assert all(figure.bbox.contains(*box.max) and figure.bbox.contains(*box.min) for box in get_label_boxes(axes))


@pytest.mark.parametrize("seed", range(3))
def test_coinciding_points_surround_each_other_and_names_do_not_overlap(seed):
    positions = np.random.default_rng(seed).normal(size=(20, 2))
    positions[1] = positions[0]
    series = {
        name: [Mark(Figure(x), Figure(y, y - 0.1, y + 0.1), name)]
        for name, (x, y) in zip(NAMES, positions, strict=True)
    }
    [axes] = draw_charts([Chart(X, Y, series, "scatter")], width=5).axes
    first, second, *_ = axes.lines
    assert second.get_markersize() > first.get_markersize() + 3 and second.get_markerfacecolor() == "none"
    assert not any(a.overlaps(b) for a, b in itertools.combinations(get_label_boxes(axes), 2))


def test_legend_of_a_narrow_figure_fits_above_the_panels():
    names = [*NAMES[:5], "a-long-name-" * 6]
    figure = draw_charts([Chart(X, Y, dict.fromkeys(names, CURVE))] * 2, width=3.15)
    [legend] = figure.legends
    box = legend.get_window_extent()
    assert [text.get_text().replace("\n", "") for text in legend.get_texts()] == names
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) and box.y0 >= figure.axes[0].bbox.y1


def test_log_axis_shows_zero_and_refuses_negative_values():
    def draw_values(*values):
        marks = [Mark(Figure(index), Figure(value)) for index, value in enumerate(values)]
        return draw_charts([Chart(X, ChartAxis("y", is_log=True), {"a": marks})], width=3.15).axes[0]

    axes = draw_values(0, 1, 10, 100)
    _, *heights = positions = axes.transData.transform(axes.lines[0].get_xydata())[:, 1]
    assert heights[1] - heights[0] == pytest.approx(heights[2] - heights[1])
    assert axes.bbox.y0 < positions[0] < positions[1] and positions[-1] < axes.bbox.y1
    with pytest.raises(InputError, match="negative value -1"):
        draw_values(-1, 1)


def test_names_stay_text_and_fonts_are_embedded_whatever_the_matplotlib_settings():
    names = ["_private", r"$\alpha_{1$ & 50%", "$x^2$"]
    chart = Chart(ChartAxis("$a_b$", ["$1$", "$2$"]), Y, dict.fromkeys(names, CURVE))
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3, "svg.fonttype": "none"}):
        figure = draw_charts([chart], width=3.15)
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        figure.savefig(svg := io.StringIO(), format="svg")
        page_svg = render_svg(figure).decode()
    assert all(f">{text.replace('&', '&amp;')}</text>" in page_svg for text in (*names, "$a_b$", "$1$"))
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    assert "<text" not in svg.getvalue()
