"""Placements through the real services, under the settings that docs/serving.md shows."""

import json
import subprocess
import tomllib
from pathlib import Path

import polars as pl
import pytest

from endcap import Product
from endcap.cli.deployment import deployed
from endcap.errors import NotFound
from endcap.ranking.placements import KINDS
from endcap.runtime.settings import Settings
from endcap.store.store import Store
from tests.services.running import ids, live
from tests.support import endcap, events, filled, publish, until
from tests.test_docs import ROOT, example, five_free_ports, run_script

pytestmark = pytest.mark.slow
SETTINGS = example("docs/serving.md", "toml")
LONG_TAIL = [f"tail-{number}" for number in range(1_200)]
ODD_IDS = [str(2**31), str(2**63 + 1), "-7", "007"]


@pytest.fixture(scope="module")
def served_store(tmp_path_factory, small_shop):
    log, catalogue = small_shop
    extra = pl.DataFrame({"product_id": LONG_TAIL + ODD_IDS, "category": ["Attic"] * 1_200 + ["Odd"] * 4})
    extra = extra.with_columns(
        category=pl.when(pl.col("product_id").str.contains(r"^tail-9\d\d$"))
        .then(pl.lit("Cellar"))
        .otherwise("category")
    )
    store = filled(Store(str(tmp_path_factory.mktemp("store"))), log, pl.concat([catalogue, extra], how="diagonal"))
    store.lake.import_events(
        events(*({"customer_id": "-1", "product_id": each, "timestamp": "2023-06-01"} for each in ODD_IDS[:2]))
    )
    publish(store, model="hybrid", blend="fixed")
    return store


@pytest.fixture(scope="module")
def port():
    return five_free_ports()


@pytest.fixture(scope="module")
def deployment(served_store, port):
    settings = Settings(data=served_store.url, drain_seconds=0.2, deadline_seconds=20, **tomllib.loads(SETTINGS))
    with deployed(settings, port, shards=2) as deployment:
        deployment.wait_until_ready(180)
        yield deployment


@pytest.mark.parametrize("placement", [*KINDS, "home"])
def test_the_router_and_the_store_give_the_same_answer(deployment, served_store, placement):
    Path("endcap.toml").write_text(SETTINGS)
    asked = [
        "recommend",
        "--json",
        "--customer=c3",
        f"--placement={placement}",
        "--product=p12",
        "--filter=max_price=40",
    ]
    places = (["--server", deployment.members["router"].address], ["--data", served_store.url])
    served, stored = (endcap(*asked, *place).json | {"attribution_token": ""} for place in places)
    assert served == stored
    assert (served["level"], served["placement"]) == ("LEVEL_FULL", placement)
    assert len(served["products"]) == (0 if placement == "recently-viewed" else 10)


@pytest.mark.parametrize("placement", ["for-you", "home", "buy-again"])
def test_an_export_is_the_same_from_the_router_and_from_the_store(deployment, served_store, placement):
    Path("endcap.toml").write_text(SETTINGS)
    Path("customers.txt").write_text("c4\nc5\nstranger\nc4\n")
    asked = ["export", "--customers=customers.txt", f"--placement={placement}", "--json"]
    served = endcap(*asked, "--out=served.parquet", "--server", deployment.members["router"].address).json
    assert served | {"out": "stored.parquet"} == endcap(*asked, "--out=stored.parquet", "--data", served_store.url).json
    tables = [pl.read_parquet(f"{name}.parquet").sort("customer_id", "rank") for name in ("served", "stored")]
    assert len(tables[0]) >= 4
    assert tables[0].equals(tables[1])


def test_a_category_with_none_of_the_top_thousand_still_fills_a_list(client):
    assert not {each for each in ids(client.recommend("c1", n=1000)) if each.startswith("tail-9") and len(each) == 8}
    listed = ids(client.recommend("c1", n=50, filter={"categories": "cellar"}))
    assert len(set(listed)) == 50
    assert set(listed) <= set(LONG_TAIL[900:1000])


def test_a_basket_with_one_unknown_product_gets_a_list_from_the_rest(client):
    whole, known = (
        client.recommend(placement="bought-together", product_ids=basket) for basket in (["p12", "?"], ["p12"])
    )
    assert (whole.products, whole.missing_ids, whole.fallback) == (known.products, ["?"], False)


def test_large_and_negative_ids_come_back_as_they_were_sent(client):
    assert sorted(ids(client.recommend("-1", placement="buy-again"))) == sorted(ODD_IDS[:2])
    assert sorted(ids(client.recommend("-1", filter={"categories": "Odd"}))) == sorted(ODD_IDS[2:])


def test_recently_viewed_keeps_the_order_of_quick_views(client):
    for product in ("p5", "p9", "p2", "p9", "p7"):
        client.track("", product, "view", visitor_id="browser")
    client.track("", "p11", visitor_id="browser")
    assert ids(client.recommend(visitor_id="browser", placement="recently-viewed")) == ["p7", "p9", "p2", "p5"]
    assert ids(client.recommend(visitor_id="browser", placement="recently-viewed", product_ids="p7", n=2)) == [
        "p9",
        "p2",
    ]


def test_an_unknown_placement_names_the_others(client):
    with pytest.raises(NotFound, match=r"only: .*home"):
        client.recommend(placement="other")


def test_the_examples_run(deployment, port, capsys):
    exec(example("docs/serving.md", "python"), {"port": port})
    printed = capsys.readouterr().out
    assert all(each in printed for each in ("you viewed this", "you bought this before", "bought with", "pinned at"))
    printed = run_script(example("docs/serving.md", "sh"), port)
    assert all(
        each in printed for each in ("bought-together, from", "ranked for you", "at position 1", "for 2 customers")
    )
    assert len(json.loads(printed[printed.index("{") :])["products"]) == 10


def test_the_node_client(client, port):
    command = ["node", ROOT / "examples/node/product-page.js", "shopper", "p12", str(port)]
    lines = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    assert [(line[0], len(line[1:])) for line in lines] == [("similar", 4), ("bought-together", 4)]
    assert ids(client.recommend("shopper", placement="recently-viewed")) == [lines[0][1], "p12"]


def test_a_hidden_product_appears_nowhere_and_pages_hold_across_versions(client, served_store):
    def everywhere():
        lists = [
            client.recommend("c6", 1000, placement=each, product_ids="p17", filter=any_stock)
            for each in (*KINDS, "home")
        ]
        return ["p7" in ids(each) for each in (*lists, client.rerank(["p7"], customer_id="c6"))]

    any_stock, first_version = {"availability": "any"}, served_store.promoted("main").version
    client.track("c6", "p7", "view")
    client.track("c6", "p7")
    assert sum(everywhere()) == 6  # the two of the kind for-you leave out what is owned
    client.write_products([Product(product_id="p7", hidden=True)])
    until(lambda: not any(everywhere()))

    first = client.recommend("c6", 100)
    live(client, publish(served_store, model="popular"))
    second = client.recommend("c6", 100, page_token=first.next_page_token)
    assert second.model_version != first.model_version
    assert len({*ids(first), *ids(second)}) == 200
    assert not any(everywhere())

    assert client.roll_back() == first_version
    live(client, first_version)
    assert not any(everywhere())
