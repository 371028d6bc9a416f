"""Draws a comparison for print: learning curves, and final scores. The only report that loads matplotlib."""

import io
import math
import textwrap
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from covey.reports.comparison import Row
from covey.terminal import printable

COLUMN_IN, PAGE_IN = 3.4, 7.0  # widths in a two-column paper
PLOT_HEIGHT_IN, LINE_IN = 2.2, 0.16
LETTERS_PER_IN = 14
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers do so in greyscale.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "os^Dv"
DASHES = ((1, 1.5), (4, 2), (6, 1.5, 1, 1.5), (10, 2), (4, 1.5, 1, 1.5, 1, 1.5))
AXIS_LABELS = {"step": "training steps", "seconds": "training time (s)"}
_STYLE: Any = {
    "text.parse_math": False,  # labels hold users' text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "covey",  # with no date either, equal runs give equal files
}
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Panel(NamedTuple):
    """Variants that the same baseline scores hold for."""

    title: str
    baselines: dict[str, float]
    variants: dict[int, Row]  # by their place in the table, which sets their colour


def plot_curves(panels: list[Panel], metric: str, kind: str, axis: str, file_format: str) -> bytes:
    """`kind` is eval or train, and `axis` is step or seconds."""
    columns = min(len(panels), 3)
    rows, width = math.ceil(len(panels) / columns), COLUMN_IN if columns == 1 else PAGE_IN
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, rows * PLOT_HEIGHT_IN), layout="constrained")
        lines: list[Line2D] = []
        baselines: dict[str, Line2D] = {}
        for place, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, place + 1, sharey=figure.axes[0] if place else None)
            lines += [_curve(axes, row, index, kind, axis) for index, row in panel.variants.items()]
            baselines |= _baselines(axes, panel, panels, vertical=False)
            axes.set_title(_wrapped(panel.title, width / columns))
            axes.set_xlabel(AXIS_LABELS[axis])
            axes.set_ylabel(_wrapped(metric + " while exploring" * (kind == "train"), PLOT_HEIGHT_IN))
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5))
            if axis == "step":
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _legend(figure, [*lines, *baselines.values()])
        return _rendered(figure, file_format)


def plot_scores(panels: list[Panel], metric: str, file_format: str) -> bytes:
    """Each variant's mean with its interval, above its seeds."""
    labels = [[_wrapped(row["label"], COLUMN_IN / 2) for row in panel.variants.values()] for panel in panels]
    heights = [len(names) * LINE_IN * (1 + max(map(_lines, names))) for names in labels]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((COLUMN_IN, sum(heights) + 0.3 * len(panels) + 0.4), layout="constrained")
        grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        baselines: dict[str, Line2D] = {}
        for axes, panel, names in zip(grid.flat, panels, labels, strict=True):
            for place, (index, row) in enumerate(panel.variants.items()):
                _score(axes, row, index, metric, place)
            baselines |= _baselines(axes, panel, panels, vertical=True)
            axes.set_title(_wrapped(panel.title, COLUMN_IN / 2))
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.4, -0.5)
        axes.set_xlabel(_wrapped(f"final {metric}", COLUMN_IN / 2))
        _legend(figure, list(baselines.values()))
        return _rendered(figure, file_format)


def _look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def _curve(axes: Axes, row: Row, index: int, kind: str, axis: str) -> Line2D:
    x, mean, spread = (np.array(row["curves"][kind][part], float) for part in (axis, "mean", "half_width"))
    axes.fill_between(x, mean - spread, mean + spread, color=_look(index)["color"], alpha=0.15, linewidth=0)
    every = max(1, len(x) // 10)
    return axes.plot(x, mean, label=row["label"], lw=1.2, ms=3, markevery=every, **_look(index))[0]


def _score(axes: Axes, row: Row, index: int, metric: str, place: int) -> None:
    score, seeds = row["scores"][metric], row["finals"]
    if score["mean"] is not None:
        axes.errorbar(score["mean"], place, xerr=score["half_width"], markersize=4, capsize=2, **_look(index))
        axes.plot(seeds, [place + 0.3] * len(seeds), ".", color=_look(index)["color"], ms=3, alpha=0.6)


def _baselines(axes: Axes, panel: Panel, panels: list[Panel], vertical: bool) -> dict[str, Line2D]:
    """A baseline has the same dashes in all `panels`, though some may lack it."""
    names = list(dict.fromkeys(name for each in panels for name in each.baselines))
    draw = axes.axvline if vertical else axes.axhline
    return {
        name: draw(
            score, label=name, c="0.35", lw=0.8, dashes=DASHES[names.index(name) % len(DASHES)], zorder=1
        )
        for name, score in panel.baselines.items()
    }


def _legend(figure: Figure, lines: list[Line2D]) -> None:
    """Below the plots, where it hides nothing. The figure grows to hold it."""
    if not lines:
        return
    width, handle_in = figure.get_figwidth(), 0.5
    labels = [_wrapped(str(line.get_label()), width - handle_in) for line in lines]
    longest = max(len(part) for label in labels for part in label.splitlines())
    columns = max(1, int(width / (handle_in + longest / LETTERS_PER_IN)))
    legend = figure.legend(
        lines, labels, loc="outside lower center", ncols=columns, handlelength=2.8, columnspacing=1.2
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _wrapped(text: str, width_in: float) -> str:
    return textwrap.fill(printable(text), int(width_in * LETTERS_PER_IN))


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _rendered(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=file_format, metadata=_NO_DATE[file_format])
    return content.getvalue()
