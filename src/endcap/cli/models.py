"""`endcap models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Alias, Data, Json, Server, connect, open_store

if TYPE_CHECKING:
    from endcap.v1.model_pb2 import ModelVersion

app = Typer(help="List, promote, roll back and download versions. --server is the param-server.", no_args_is_help=True)


@app.command("list")
def list_versions(data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Show the stored versions, newest first."""
    from endcap.runtime import reports

    versions = connect(server, data).versions() if server else reports.versions(open_store(data)[0])
    if as_json:
        output.emit({"versions": [output.fields(version) for version in versions]})
    elif not versions:
        print("There are no versions yet: run `endcap train`.")
    else:
        rows = [
            (
                each.version,
                each.model,
                ", ".join(each.aliases),
                each.events,
                _ndcg(each),
                ("" if each.verdict.passed else "refused: ") + each.verdict.reason if each.HasField("verdict") else "",
            )
            for each in versions
        ]
        output.table(["version", "model", "alias", "events", "NDCG", "verdict"], rows)


@app.command()
def promote(
    version: str, alias: Alias = defaults.ALIAS, data: Data = None, server: Server = None, as_json: Json = False
) -> None:
    """Serve a version, even one that the gate refused."""
    (connect(server, data) if server else open_store(data)[0]).promote(version, alias)
    _report(version, alias, as_json)


@app.command()
def rollback(alias: Alias = defaults.ALIAS, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Serve the version that was served before, and hold it against retraining."""
    _report((connect(server, data) if server else open_store(data)[0]).roll_back(alias), alias, as_json)
    if not as_json:
        print(f"Retraining leaves it in place until `endcap models release --alias {alias}`.")


@app.command()
def release(alias: Alias = defaults.ALIAS, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Let retraining replace a version that was rolled back to."""
    version = (connect(server, data) if server else open_store(data)[0]).release(alias)
    _report(version, alias, as_json, "Retraining may replace")


@app.command()
def history(
    alias: Alias = defaults.ALIAS,
    limit: Annotated[int, Option("-n", min=1, max=10**6, help="How many runs.")] = defaults.RUNS,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show the training runs, newest first. --json has each one's settings and scores."""
    from endcap.runtime import reports

    runs = connect(server, data).runs(alias, limit) if server else reports.runs(open_store(data)[0], alias, limit)
    if as_json:
        output.emit({"runs": [output.fields(run) for run in runs]})
    elif not runs:
        print(f"Nothing has been trained as {alias} yet.")
    else:
        rows = [
            (
                run.job_id,
                run.cause,
                run.result.model,
                _ndcg(run.result),
                run.outcome,
                run.error or run.result.verdict.reason,
            )
            for run in runs
        ]
        output.table(["run", "cause", "model", "NDCG", "outcome", "why"], rows)


@app.command()
def download(
    out: Annotated[Path, Option(help="A new folder.")],
    server: Annotated[str, Option(metavar="HOST:PORT", help="The param-server.")],
    version: Annotated[str | None, Argument(help="By default, the alias's.")] = None,
    alias: Alias = defaults.ALIAS,
    as_json: Json = False,
) -> None:
    """Fetch a whole model: its manifest, arrays and customers."""
    saved = connect(server, None).download(out, alias=alias, version=version)
    output.emit({"model_version": saved, "out": str(out)}) if as_json else print(f"Saved version {saved} in {out}.")


def _ndcg(version: "ModelVersion") -> float | None:
    return version.evaluation.scores.ndcg if version.HasField("evaluation") else None


def _report(version: str, alias: str, as_json: bool, verb: str = "Promoted") -> None:
    output.emit({"model_version": version, "alias": alias}) if as_json else print(f"{verb} {version} as {alias}.")
