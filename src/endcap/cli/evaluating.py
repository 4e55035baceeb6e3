"""`endcap evaluate`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from endcap import defaults
from endcap.cli import output, spark
from endcap.cli.options import (
    Assignments,
    Data,
    Json,
    MinCustomers,
    Server,
    Since,
    assigned,
    connect,
    open_store,
    recipe,
)
from endcap.errors import InvalidInput
from endcap.progress import Progress

if TYPE_CHECKING:
    from endcap.evaluation.comparison import Comparison

_REMOTE = {"tenant", "model", "assignments", "tune", "since", "min_customers", "data", "server", "as_json"}


def evaluate(
    context: Context,
    model: Annotated[
        list[str] | None, Option(metavar="[LABEL=]NAME", help="A model to score. Repeat it to compare several.")
    ] = None,
    assignments: Assignments = None,
    grid: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,…", help="Try every combination. LABEL.KEY is for one model.")
    ] = None,
    tune: Annotated[bool, Option(help="Search for the settings that are not fixed.")] = True,
    trials: Annotated[int | None, Option(help="The most settings to try.", show_default="as in training")] = None,
    seconds: Annotated[float | None, Option(help="Start no more trials of a model after this long.")] = None,
    metric: Annotated[str, Option(help="What to tune for and judge by, such as recall or auc.")] = defaults.METRIC,
    k: Annotated[int, Option("-k", help="How many products in a list.")] = defaults.LIST_LENGTH,
    split: Annotated[str, Option(help="How to hold events back: time, customer or random.")] = defaults.SPLIT,
    share: Annotated[float, Option(help="Of the events, for testing, and again for tuning.")] = defaults.HELD_BACK,
    replay: Annotated[int, Option(metavar="STEPS", help="Advance the clock in steps, fitting before each.")] = 1,
    sample: Annotated[int, Option(help="The most customers to score.")] = defaults.SAMPLE,
    since: Since = None,
    min_customers: MinCustomers = 1,
    report: Annotated[Path | None, Option(metavar="FILE.html", dir_okay=False, help="Also write a report.")] = None,
    frames: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Also write each customer's scores, as Parquet.")
    ] = None,
    master: spark.Master = None,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Score models on held-back events, beside best sellers. Nothing is published. --server is the evaluator."""
    if server:
        _refuse_local_options(context)
        client, names = connect(server, data), model or [defaults.MODEL]
        results = {name: client.evaluate(recipe(name, assignments, tune, since, min_customers)) for name in names}
        output.emit({name: output.fields(each) for name, each in results.items()}) if as_json else output.scores(
            results
        )
        return
    store, settings = open_store(data)
    for path in (report, frames):
        if path and not path.parent.is_dir():
            raise InvalidInput(f"cannot write {path}: there is no folder {path.parent}")
    from endcap.training import experiment
    from endcap.training.job import study_of

    recipes = experiment.recipes(
        model or [defaults.MODEL],
        assigned(assignments),
        _listed(grid or []),
        tune=tune,
        trials=settings.trials if trials is None else trials,
        seconds=seconds,
        metric=metric,
        k=k,
        holdout={"split": split, "share": share, "replay": replay, "sample": sample},
        prefilter={"since": since, "min_customers": min_customers},
        weights=settings.weights,
    )
    snapshot = store.lake.snapshot()
    with ExitStack() as running:  # the report reads the data too
        with output.progress() as progress:
            engine = running.enter_context(spark.engine(master, store, settings, progress))
            comparison = experiment.compare(
                {
                    name: study_of(store, each, _named(progress, name), snapshot, engine)
                    for name, each in recipes.items()
                }
            )
        if as_json:
            output.emit({name: _described(comparison, name) for name in recipes})
        else:
            _show(comparison)
        if frames:
            comparison.save(frames)
        if report:
            comparison.report(report)
            output.note(f"Wrote {report}.")


def _refuse_local_options(context: Context) -> None:
    for option in context.command.params:
        if option.name not in _REMOTE and context.params[option.name or ""] not in (option.default, ()):
            raise InvalidInput(f"{option.opts[0]} needs the store: give --data instead of --server")


def _listed(grid: list[str]) -> dict[str, list[str | None]]:
    for entry in grid:
        if "=" not in entry:
            raise InvalidInput(f"--grid takes KEY=A,B,…, such as factors=16,32, not {entry!r}")
    return {
        key: [None if value == "null" else value for value in values.split(",")]
        for key, values in assigned(grid).items()
    }


def _named(progress: Progress, name: str) -> Progress:
    return lambda activity, done: progress(f"{name}: {activity}", done)


def _show(comparison: Comparison) -> None:
    from endcap.evaluation.comparison import SIGNIFICANT
    from endcap.evaluation.metrics import label

    names, k, verdict = list(comparison.entries), comparison.k, comparison.verdict()
    scores = []
    for metric, rows in comparison.summary.rows_by_key("metric", named=True).items():
        cells = {row["model"]: _with_interval(row) for row in rows}
        scores.append([label(metric, k), *map(cells.get, names)])
    output.table(["mean (95% interval)", *names], scores)
    print()
    leaders, by_group = comparison.leaders(), comparison.by_group().rows_by_key("group", named=True)
    means = (
        [
            group,
            rows[0]["customers"],
            *(f"{row['mean']:.4f}{'*' * (leaders.get(group) == row['model'])}" for row in rows),
        ]
        for group, rows in by_group.items()
    )
    output.table([f"{label(comparison.metric, k)} by products taken", "customers", *names], means)
    print(f"* leads every other model, with an adjusted Wilcoxon p below {SIGNIFICANT}\n" if leaders else "")
    for name, entry in comparison.entries.items():
        if entry.settings:
            how = f"best of {len(entry.trials)} trials" if entry.trials else "no trials"
            values = {key: f"{v:.4g}" if isinstance(v, float) else v for key, v in entry.settings.items()}
            print(f"{name}, {how}:", *(f"{key}={value}" for key, value in values.items() if value is not None))
    print("", *verdict, sep="\n")


def _with_interval(row: dict[str, Any]) -> str:
    return f"{row['mean']:.4f}" + ("" if row["low"] is None else f" ({row['low']:.4f}–{row['high']:.4f})")


def _described(comparison: Comparison, name: str) -> dict[str, Any]:
    entry, tests = comparison.entries[name], comparison.tests().to_dicts()
    summary = comparison.summary.filter(model=name).drop("model")
    return comparison.evaluation(name).model_dump() | {
        "settings": entry.settings,
        "trials": [trial.model_dump() for trial in entry.trials],
        "metrics": summary.rows_by_key("metric", named=True, unique=True),
        "groups": comparison.by_group().filter(model=name).drop("model").to_dicts(),
        "tests": [test for test in tests if name in (test["model"], test["other"])],
    }
