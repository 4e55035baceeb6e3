"""The report's figures. They use no global state of Matplotlib's but for the moment of saving."""

import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeAlias

import matplotlib
import matplotlib.figure
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from endcap.compute import Array
from endcap.evaluation import groups
from endcap.evaluation.comparison import BASELINE
from endcap.evaluation.tuning import Trial

Figure: TypeAlias = matplotlib.figure.Figure
Colours = Mapping[str, str]

_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b")
_GREY, _INK, _WIDTH = "#8a919c", "#1c2430", 10.5
_BOX = {"whislo": "p2", "q1": "p25", "med": "p50", "q3": "p75", "whishi": "p98"}


def colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(_PALETTE))) | {BASELINE: _GREY}


def svg(figure: Figure) -> str:
    """An element for a page, with text left as text."""
    drawn = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "endcap"}):
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]


def overview(scores: pl.DataFrame, label: str, colours: Colours) -> Figure:
    figure, (axes,) = _panels([f"{label}, with 95% intervals"], height=0.8 + 0.36 * len(scores))
    ranked = scores.sort("mean")
    errors = [ranked["mean"] - ranked["low"], ranked["high"] - ranked["mean"]]
    axes.barh(ranked["model"], ranked["mean"], 0.62, xerr=errors, color=[colours[name] for name in ranked["model"]])
    axes.grid(False, axis="y")
    axes.grid(True, axis="x", color="#e6e9ee")
    return figure


def profile(timeline: tuple[Array, dict[str, Array]] | None, customers: Array, products: Array) -> Figure:
    titles = ["Pairs, by products per customer", "Pairs, by customers per product"]
    figure, panels = _panels(["Events over time", *titles] if timeline else titles)
    for axes, pairs in zip(panels[-2:], (customers, products), strict=True):
        axes.bar(groups.NAMES, pairs, color=_GREY)
        axes.set_xticks(range(len(pairs)), groups.NAMES, rotation=30, ha="right")
    if timeline:
        (edges, counts), below = timeline, np.zeros(len(timeline[0]) - 1)
        for (name, events), colour in zip(counts.items(), (_GREY, _PALETTE[4], _PALETTE[0]), strict=True):
            panels[0].stairs(below + events, edges, baseline=below, fill=True, color=colour, label=name)
            below = below + events
        locator = AutoDateLocator(minticks=3, maxticks=7)
        panels[0].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        panels[0].legend(frameon=False, fontsize=9)
    for axes in panels:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def by_group(spreads: pl.DataFrame, label: str, colours: Colours) -> Figure:
    figure, (boxes, means) = _panels([f"{label}: spread over customers", "Mean, with 95% interval"])
    names, by_model = spreads["group"].unique(maintain_order=True), spreads.rows_by_key("model", named=True)
    width = 0.8 / len(by_model)
    for number, (model, rows) in enumerate(by_model.items()):
        places = np.arange(len(names)) + (number + 0.5) * width - 0.4
        _boxes(boxes, rows, places, 0.8 * width, colours[model])
        _means(means, rows, places, colours[model], model)
    for axes in (boxes, means):
        axes.set_xticks(range(len(names)), names)
        axes.set(xlabel="products that the customer had taken", xlim=(-0.5, len(names) - 0.5))
    figure.legend(loc="outside lower center", ncols=min(len(by_model), 6), frameon=False)
    return figure


def curves(points: pl.DataFrame, k: int, colours: Colours) -> Figure:
    figure, (trade, growth) = _panels([f"Precision against recall; the dot is at {k}", "Recall as the list grows"])
    for (model,), line in points.group_by("model", maintain_order=True):
        style: dict[str, Any] = {"color": colours[model], "marker": "o", "markevery": [k - 1]}
        trade.plot(line["recall"], line["precision"], label=model, **style)
        growth.plot(line["n"], line["recall"], **style)
    trade.set(xlabel="recall", ylabel="precision", xlim=(0, None), ylim=(0, None))
    growth.set(xlabel="list length", ylabel="recall", xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=min(len(colours), 6), frameon=False)
    return figure


def steps(means: pl.DataFrame, metric: str, label: str, colours: Colours) -> Figure:
    figure, (axes,) = _panels([f"{label} as the clock advances"])
    for (model,), line in means.group_by("model", maintain_order=True):
        axes.plot(line["step"] + 1, line[metric], color=colours[model], marker="o", markersize=4, label=model)
    axes.set(xlabel="step", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=min(len(colours), 6), frameon=False)
    return figure


def trials(ranked: Sequence[tuple[int, Trial]], label: str, colour: str, most: int = 24) -> Figure:
    """The best numbered trials."""
    figure, (boxes, means) = _panels([f"{label}: spread over customers", "Mean, with 95% interval"], height=2.8)
    numbers, rows = [str(number) for number, _ in ranked[:most]], [trial.spread for _, trial in ranked[:most]]
    _boxes(boxes, rows, np.arange(len(rows)), 0.6, colour)
    _means(means, rows, np.arange(len(rows)), colour)
    for axes in (boxes, means):
        axes.set_xticks(range(len(rows)), numbers, fontsize=8)
        axes.set(xlabel="trial, best first", xlim=(-0.6, len(rows) - 0.4))
    return figure


def settings(tried: Sequence[Trial], names: Sequence[str], label: str, colour: str) -> Figure:
    """Each trial's mean against its value of each setting. The best trial is ringed."""
    figure, panels = _panels(names, height=2.1, columns=min(len(names), 5))
    best = max(tried, key=lambda trial: trial.score)
    for axes, name in zip(panels, names, strict=True):
        known = [trial for trial in tried if trial.settings[name] is not None]
        values = [trial.settings[name] for trial in known]
        if not all(type(value) in (int, float) for value in values):
            values = [str(value) for value in values]
            axes.margins(x=0.3)
        elif min(values) > 0 and max(values) > 20 * min(values):
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        rings = [_INK if trial is best else "none" for trial in known]
        axes.scatter(values, [trial.score for trial in known], 28, colour, edgecolors=rings, linewidths=2)
    for axes in panels[1:]:
        axes.sharey(panels[0])
    panels[0].autoscale(axis="y")
    panels[0].set_ylabel(label)
    return figure


def _panels(titles: Sequence[str], height: float = 3.3, columns: int = 0) -> tuple[Figure, list[Axes]]:
    columns = columns or len(titles)
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(_WIDTH, height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10.5, color=_INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_GREY)
        axes.tick_params(color=_GREY, labelsize=9)
        axes.grid(axis="y", color="#e6e9ee")
        axes.set_axisbelow(True)
    return figure, panels


def _boxes(axes: Axes, spreads: Sequence[Mapping[str, Any]], places: Array, width: float, colour: str) -> None:
    line = {"color": colour}
    axes.bxp(
        [{part: spread[name] for part, name in _BOX.items()} for spread in spreads],
        places,
        widths=width,
        patch_artist=True,
        showfliers=False,
        manage_ticks=False,
        boxprops={"facecolor": f"{colour}55", "edgecolor": colour},
        medianprops=line | {"linewidth": 2},
        whiskerprops=line,
        capprops=line,
    )


def _means(axes: Axes, spreads: Sequence[Mapping[str, Any]], places: Array, colour: str, label: str = "") -> None:
    mean, low, high = (np.array([spread[name] for spread in spreads]) for name in ("mean", "low", "high"))
    axes.errorbar(places, mean, [mean - low, high - mean], fmt="o", markersize=4.5, color=colour, label=label)
