"""`endcap experiments`."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Data, Json, Server, assigned, connect, open_store
from endcap.errors import InvalidInput

if TYPE_CHECKING:
    from endcap.client import Client
    from endcap.runtime.experimenting import Experimenter
    from endcap.v1.experiment_pb2 import Experiment, ExperimentResults, Measure, Variant

app = Typer(help="Split a placement's customers between variants. --server is the evaluator.", no_args_is_help=True)
_EXAMPLE = "new,alias=simple,percent=10"
_METRICS = {
    "click_through": ("click-through", ".2%"),
    "conversion": ("conversion", ".2%"),
    "revenue": ("revenue from lists", ",.2f"),
    "all_revenue": ("all revenue", ",.2f"),
}


@app.command()
def start(
    name: str,
    variants: Annotated[
        list[str],
        Option(
            "--variant", metavar="NAME[,alias=A][,placement=P][,percent=N]", help="One to compare with the control."
        ),
    ],
    placement: Annotated[str, Option(help="The one that requests name.")] = defaults.PLACEMENT,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Begin to split. What is served now is the control."""
    _report(
        _experimenter(data, server).start_experiment(name, [_variant(text) for text in variants], placement), as_json
    )


@app.command("list")
def list_experiments(data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Show every experiment, newest first."""
    experiments = _experimenter(data, server).experiments()
    if as_json:
        output.emit({"experiments": [output.fields(each) for each in experiments]})
    elif not experiments:
        print("There are no experiments yet: see `endcap experiments start --help`.")
    else:
        rows = [
            (e.name, e.placement, f"{e.started_at.ToDatetime():%Y-%m-%d %H:%M}", e.state, e.winner) for e in experiments
        ]
        output.table(["experiment", "placement", "started (UTC)", "state", "winner"], rows)


@app.command()
def show(name: str, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Show the results so far. Look as often as you like."""
    _show(*_experimenter(data, server).experiment(name), as_json)


@app.command()
def watch(
    name: str,
    seconds: Annotated[float, Option(min=0.1, max=86_400, help="Between looks.")] = 10,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show the results whenever they change, until the experiment ends or Ctrl-C."""
    experimenter, shown = _experimenter(data, server), None
    with suppress(KeyboardInterrupt):
        while True:
            if (current := experimenter.experiment(name)) != shown:
                _show(*(shown := current), as_json)
            if current[0].state != "running":
                return
            time.sleep(seconds)


@app.command()
def stop(name: str, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """End an experiment, or undo its promotion."""
    _report(_experimenter(data, server).stop_experiment(name), as_json)


@app.command()
def promote(name: str, variant: str, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """End an experiment, and serve one variant to everyone."""
    _report(_experimenter(data, server).promote_variant(name, variant), as_json)


def standing(experiment: Experiment) -> str:
    if experiment.state == "stopped":
        return f"stopped, and has no effect on {experiment.placement}"
    serving = [each for each in experiment.variants if experiment.winner in ("", each.name)]
    parts = (
        f"{100 if experiment.winner else each.percent:.3g}% {each.name} (model {each.alias}, rules of {each.placement})"
        for each in serving
    )
    return f"{experiment.state} on {experiment.placement}: {', '.join(parts)}"


def _experimenter(data: str | None, server: str | None) -> Client | Experimenter:
    if server:
        return connect(server, data)
    opened = open_store(data)
    from endcap.runtime.experimenting import Experimenter

    return Experimenter(*opened)


def _variant(text: str) -> Variant:
    from endcap.v1.experiment_pb2 import Variant

    name, *rest = (part.strip() for part in text.split(","))
    fields = assigned(rest, "after its name, --variant", _EXAMPLE)
    with suppress(ValueError):
        percent = float(fields.pop("percent", "0").removesuffix("%"))
        if "=" not in name and fields.keys() <= {"alias", "placement"}:
            return Variant(name=name, percent=percent, **fields)
    raise InvalidInput(
        f"--variant takes a name and any of alias, placement and percent, such as {_EXAMPLE}, not {text!r}"
    )


def _report(experiment: Experiment, as_json: bool) -> None:
    output.emit(output.fields(experiment)) if as_json else print(f"{experiment.name} is {standing(experiment)}.")


def _show(experiment: Experiment, results: ExperimentResults, as_json: bool) -> None:
    if as_json:
        output.emit({"experiment": output.fields(experiment), "results": output.fields(results)})
        return
    _report(experiment, as_json)
    rows: list[tuple[str | int, ...]] = []
    for place, variant in enumerate(results.variants):
        first, *others = (_cells(measure, control=not place) for measure in variant.measures)
        rows += [(variant.name, variant.customers, *first), *(("", "", *cells) for cells in others)]
    output.table(["variant", "customers", "per customer", "", "less the control's (95%)", ""], rows)
    if results.skewed:
        print("The split is skewed: the variants' sizes contradict their percents. Do not trust these results.")
    print(flush=True)


def _cells(measure: Measure, control: bool) -> tuple[str, ...]:
    label, form = _METRICS[measure.metric]
    if not measure.HasField("low"):
        return label, f"{measure.mean:{form}}", "", "" if control else "too early"
    verdict = "better" if measure.low > 0 else "worse" if measure.high < 0 else "undecided"
    return label, f"{measure.mean:{form}}", f"{measure.low:+{form}} to {measure.high:+{form}}", verdict
