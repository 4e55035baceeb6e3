"""A comparison as one HTML page that needs no other file and runs no script."""

from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup

from endcap.evaluation import groups, metrics
from endcap.evaluation.comparison import SIGNIFICANT, Comparison, Entry
from endcap.evaluation.report import examples, plots, profile


def page(comparison: Comparison) -> str:
    """Everything but the plots is escaped here. Matplotlib escapes the text within those."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "number": _number,
        "label": partial(metrics.label, k=comparison.k),
        "meaning": metrics.meaning,
    }
    colours = plots.colours(comparison.entries)
    label, holdout = metrics.label(comparison.metric, comparison.k), comparison.slices.holdout
    parts = profile.parts(comparison.slices)
    return environment.get_template("page.html").render(
        comparison=comparison,
        holdout=holdout,
        timed=bool(comparison.slices.dataset.span_days),
        significant=SIGNIFICANT,
        colours=colours,
        scores=comparison.summary.rows_by_key("metric", named=True),
        overview=_svg(plots.overview(comparison.summary.filter(metric=comparison.metric), label, colours)),
        slices=profile.table(parts, comparison.prefilter),
        profile=_svg(plots.profile(profile.timeline(parts), *profile.by_group(parts["training"]))),
        by_group=[_groups(comparison, metric, colours) for metric in dict.fromkeys([comparison.metric, "auc"])],
        curves=_svg(plots.curves(comparison.curves, comparison.k, colours)),
        replay=holdout.replay > 1 and _svg(plots.steps(comparison.steps, comparison.metric, label, colours)),
        searches={name: _search(e, label, colours[name]) for name, e in comparison.entries.items() if e.trials},
        examples=examples.chosen(comparison),
    )


def _groups(comparison: Comparison, metric: str, colours: dict[str, str]) -> dict[str, Any]:
    spreads, tests = comparison.by_group(metric), comparison.tests(metric).to_dicts()
    return {
        "metric": metric,
        "plot": _svg(plots.by_group(spreads, metrics.label(metric, comparison.k), colours)),
        "models": spreads["model"].unique(maintain_order=True).to_list(),
        "groups": spreads.rows_by_key("group", named=True),
        "leaders": comparison.leaders(metric),
        "tests": sorted(tests, key=lambda test: test["group"] != groups.EVERYONE),
    }


def _search(entry: Entry, label: str, colour: str) -> dict[str, Any]:
    ranked = sorted(enumerate(entry.trials, 1), key=lambda numbered: -numbered[1].score)
    varied = [key for key, value in entry.settings.items() if any(t.settings[key] != value for t in entry.trials)]
    return {
        "trials": ranked,
        "varied": varied,
        "boxes": _svg(plots.trials(ranked, label, colour)),
        "effects": varied and _svg(plots.settings(entry.trials, varied, label, colour)),
    }


def _svg(figure: plots.Figure) -> Markup:
    return Markup(plots.svg(figure))


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "–" if value is None else f"{value:,}" if type(value) is int else str(value)
