"""Direct labels: each name is placed beside its markers, without overlaps.

Labels are added while a plot is drawn, and positioned once the size of its axes is known.
"""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import Transform, offset_copy
from numpy.typing import NDArray

FONT_SIZE = 8
LINE_HEIGHT = 10.5  # in points, like all lengths in this module
MAX_NAME_LENGTH = 30
_MARGIN = 14
_BESIDE_AXES, _BESIDE_POINT = "label-beside-axes", "label-beside-point"

# Candidate offsets of a point's label: the nearest first, and those that cross its error bars last.
_ANGLES = np.radians([15, -15, 165, -165, 50, -50, 130, -130, 0, 180, 90, -90])
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(6)
_OFFSETS = np.concatenate([distance * _DIRECTIONS for distance in (7, 17, 28, 40, 54, 70, 90, 115)])

Points = NDArray[np.float64]  # a row for each: x, y
Boxes = NDArray[np.float64]  # a row for each: left, bottom, right, top


def label_curve(axes: Axes, curve: Line2D, name: str) -> None:
    """Write `name` to the right of `axes`, with a leader line to the end of its `curve`."""
    _add_label(axes, curve, -1, name, _BESIDE_AXES)


def label_point(axes: Axes, line: Line2D, index: int, name: str) -> None:
    """Write `name` at the nearest free position around the marker `index` of `line`."""
    _add_label(axes, line, index, name, _BESIDE_POINT).set_in_layout(False)


def arrange_labels(axes: Axes) -> None:
    """Position the labels of `axes`. Call this when its limits and its size are final."""
    scale = 72 / axes.figure.dpi
    frame = np.array(axes.bbox.extents) * scale
    for kind, arrange in (_BESIDE_AXES, _arrange_in_column), (_BESIDE_POINT, _arrange_around_points):
        if labels := [text for text in axes.texts if isinstance(text, Annotation) and text.get_label() == kind]:
            anchors = np.array([cast(Transform, label.xycoords).transform(label.xy) for label in labels]) * scale
            widths = np.array([label.get_window_extent().width for label in labels]) * scale
            positions, line_ends = arrange(anchors, widths, frame)
            for label, position, anchor, end in zip(labels, positions, anchors, line_ends, strict=True):
                label.set_anncoords("axes points")
                label.set_position(position - frame[:2])
                _draw_leader_line(axes, anchor, end, label)


def _add_label(axes: Axes, line: Line2D, index: int, name: str, kind: str) -> Annotation:
    name = " ".join(name.split())
    if len(name) > MAX_NAME_LENGTH:  # long names often differ only in their suffix
        name = f"{name[: MAX_NAME_LENGTH // 2]}…{name[1 - MAX_NAME_LENGTH // 2 :]}"
    # The initial position is right of the axes, so that the layout engine reserves space for the label.
    initial_transform = offset_copy(axes.transAxes, axes.get_figure(root=True), _MARGIN, units="points")
    x, y = np.asarray(line.get_xydata())[index]
    label = axes.annotate(name, (x, y), (1, 0.5), line.get_transform(), initial_transform)
    colour = 0.7 * np.array(to_rgb(line.get_color()))  # the palette's light colours lack the contrast for text
    label.set(color=tuple(colour), fontsize=FONT_SIZE, verticalalignment="center", label=kind)
    return label


def _arrange_in_column(anchors: Points, _widths: NDArray[np.float64], frame: Boxes) -> tuple[Points, Points]:
    """Put labels in a column right of the frame, each as close to its anchor's y as its neighbours allow."""
    order = np.argsort(-anchors[:, 1], kind="stable")[::-1]
    steps = LINE_HEIGHT * np.arange(len(order))
    # After subtracting the height of the labels below, y must be non-decreasing: isotonic regression.
    target_heights = anchors[order, 1] - steps
    indices = range(len(order))
    fitted_heights = [
        max(min(target_heights[j : k + 1].mean() for k in indices[i:]) for j in indices[: i + 1]) for i in indices
    ]
    heights = np.empty(len(order))
    heights[order] = np.minimum(np.maximum(fitted_heights, frame[1]), frame[3] - steps[-1] - LINE_HEIGHT / 2) + steps
    positions = np.column_stack([np.full(len(order), frame[2] + _MARGIN), heights])
    return positions, positions - [2, 0]


def _arrange_around_points(anchors: Points, widths: NDArray[np.float64], frame: Boxes) -> tuple[Points, Points]:
    """Put each label in turn at the first offset that overlaps least with the points and earlier labels and lines."""
    occupied_boxes, positions, line_ends = _build_boxes(anchors, 6), [], []
    for anchor, width in zip(anchors, widths, strict=True):
        half_size = np.array([width / 2 + 1, LINE_HEIGHT / 2])
        centres = anchor + _OFFSETS + np.sign(_OFFSETS) * half_size
        boxes = _build_boxes(centres, half_size)
        outside_area = 4 * half_size.prod() - _compute_overlap(boxes, frame[None])
        crossed_area = sum(
            _compute_overlap(_build_boxes(anchor + fraction * _OFFSETS, 1), occupied_boxes[len(anchors) :])
            for fraction in (0.4, 0.7)
        )
        best_index = int((_compute_overlap(boxes, occupied_boxes) + 2 * outside_area + crossed_area).round().argmin())
        line = anchor + np.linspace(0, 1, 12)[:, None] * _OFFSETS[best_index]
        occupied_boxes = np.vstack([occupied_boxes, boxes[best_index], _build_boxes(line, 0.5)])
        positions.append(centres[best_index] - [width / 2, 0])
        line_ends.append(line[-1])
    return np.array(positions), np.array(line_ends)


def _build_boxes(centres: Points, half_size: float | NDArray[np.float64]) -> Boxes:
    return np.hstack([centres - half_size, centres + half_size])


def _compute_overlap(boxes: Boxes, others: Boxes) -> NDArray[np.float64]:
    """Return the intersection area of each of `boxes` with all `others`."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return sides.clip(0).prod(2).sum(1)


def _draw_leader_line(axes: Axes, anchor: Points, end: Points, label: Annotation) -> None:
    """Join a label to its anchor with a leader line, unless they touch."""
    if np.hypot(*(end - anchor)) > 10:
        ends = axes.transAxes.inverted().transform(np.array([anchor, end]) * axes.figure.dpi / 72)
        line = LineCollection([ends], colors=[label.get_color()], linewidths=0.5, alpha=0.6, transform=axes.transAxes)
        line.set_clip_on(False)
        axes.add_collection(line, autolim=False)
