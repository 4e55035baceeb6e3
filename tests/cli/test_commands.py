"""The commands that need no server."""

import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.support import contents, endcap, publish

QUICK = ("train", "--model", "als", "--no-tune", "--json")


def listed(*arguments):
    return [product["product_id"] for product in endcap("recommend", "--json", *arguments).json["products"]]


def test_from_a_file_to_recommendations(small_shop):
    small_shop[0].write_csv("events.csv")
    small_shop[1].write_parquet("products.parquet")
    assert endcap("status", "--json").json["model_version"] is None
    assert endcap("import", "events", "events.csv").code == endcap("import", "products", "products.parquet").code == 0
    version = endcap(*QUICK).json["model_version"]
    status, customers = endcap("status", "--json").json, small_shop[0]["customer_id"].n_unique()
    assert [status[key] for key in ("events", "customers", "products", "model_version")] == [
        15_000,
        customers,
        400,
        version,
    ]
    assert endcap("export", "-n", 5, "--out", "lists.csv").code == 0
    lists = pl.read_csv("lists.csv")
    assert (lists.columns, len(lists)) == (["customer_id", "rank", "product_id", "score"], 5 * customers)
    first, *rest = lists.filter(customer_id="c1")["product_id"]
    assert listed("--customer", "c1", "-n", 5) == [first, *rest]
    assert endcap("track", "--customer", "c1", "--product", first).code == 0
    assert first not in listed("--customer", "c1")
    assert endcap("doctor").code == 0


def test_ids_come_back_exactly_as_they_were_sent():
    products = ["-5", "007", "9007199254740993", "[red]x[/red]", "日本"]
    Path("events.csv").write_text("customer_id,product_id\n" + "".join(f"-1,{each}\n" for each in products))
    assert endcap("import", "events", "events.csv").code == 0
    assert "sanity only" in endcap("train").out
    assert sorted(listed("--customer", "other")) == sorted(products)
    assert "[red]x[/red]" in endcap("recommend").out
    assert listed("--customer", "-1") == []


def test_versions_are_listed_promoted_and_rolled_back(shop_store):
    data = ("--data", shop_store.url)
    first, second = (endcap(*QUICK, *data).json["model_version"] for _ in range(2))
    assert endcap("models", "rollback", "--json", *data).json["model_version"] == first
    versions = endcap("models", "list", "--json", *data).json["versions"]
    assert [(each["version"], each["aliases"]) for each in versions] == [(second, []), (first, ["main"])]
    assert endcap("models", "promote", second, *data).code == 0
    assert endcap("recommend", "--json", *data).json["model_version"] == second


def test_a_refused_model_fails_the_command_and_says_how_to_overrule(shop_store):
    outcome = endcap("train", "--model", "random", "--data", shop_store.url)
    assert outcome.code == 1
    assert f"endcap models promote {shop_store.versions.all()[0].version}" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["train"], "endcap import events"),
        (["evaluate"], "endcap import events"),
        (["recommend", "--customer", "c1"], "endcap train"),
        (["export", "--out", "lists.csv"], "endcap train"),
        (["models", "rollback"], "no earlier version"),
        (["import", "events", "missing.csv"], "missing.csv"),
    ],
)
def test_an_empty_store_says_what_to_do_and_stays_empty(tmp_path, arguments, naming):
    outcome = endcap(*arguments)
    assert (outcome.code != 0, outcome.out, outcome.err.count("\n")) == (True, "", 1)
    assert naming in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["train", "--model", "magic"], "choose from"),
        (["train", "--model", "als", "--set", "factors=many"], "factors"),
        (["train", "--model", "als", "--set", "factor=3"], "factor is unknown"),
        (["train", "--set", "factors"], "KEY=VALUE"),
        (["train", "--alias", "../x"], "alias"),
        (["recommend", "-n", "0"], "n must be"),
        (["recommend", "--alias", "other"], "only as: main"),
        (["recommend", "--server", "127.0.0.1:1"], "not both"),
        (["track", "--customer", "c1", "--product", ""], "product_id"),
        (["models", "promote", "nothing"], "no model version"),
        (["import", "events", "columns.csv"], "product_id"),
        (["recommend", "--customer", "\udcff"], "not valid text"),
        (["export", "--out", "lists.json"], ".csv or .parquet"),
        (["serve", "magic"], "choose from"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_store_as_it_was(shop_store, arguments, naming):
    publish(shop_store, model="popular")
    Path("columns.csv").write_text("customer_id,colour\nc1,red\n")
    before, outcome = contents(shop_store.url), endcap(*arguments, "--data", shop_store.url)
    assert outcome.code != 0
    assert naming in outcome.err
    assert contents(shop_store.url) == before


@pytest.mark.parametrize("command", [["up"], ["serve", "router"]])
def test_a_busy_port_is_named_before_anything_starts(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        outcome = subprocess.run([sys.executable, "-m", "endcap", *command, f"--port={port}"], capture_output=True)
    assert outcome.returncode == 1
    assert f"port {port} (address already in use)" in outcome.stderr.decode()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [["recommend"], ["status"], ["train"], ["models", "list"]])
def test_an_unreachable_server_is_named(command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        outcome = endcap(*command, "--server", address)
    assert outcome.code == 1
    assert "cannot reach" in outcome.err
    assert address in outcome.err


def test_help_and_the_client_import_no_numeric_library():
    script = (
        "import sys, endcap.cli.main, endcap.client; sys.exit(bool({'numpy', 'polars', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_damaged_lake_is_named(shop_store):
    (path,) = Path(shop_store.url).glob("default/lake/events/*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    assert f"{path} is missing or damaged" in endcap("status", "--data", shop_store.url).err
    assert "failed: store" in endcap("doctor", "--data", shop_store.url).err
    assert "is a file" in endcap("status", "--data", path).err
