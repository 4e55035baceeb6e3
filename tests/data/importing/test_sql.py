import json
import socket
import sys
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from endcap.cli import importing
from endcap.data.importing import sql
from tests import servers


class Sales:
    """A shop's table of order lines."""

    def __init__(self, url, shop):
        self.engine, self.shop = sa.create_engine(url, poolclass=sa.NullPool), shop
        self.url = url.replace("+psycopg", "").replace("+pymysql", "")
        self.table = sa.Table(
            "Order Lines",
            sa.MetaData(),
            sa.Column("id", sa.Integer),
            sa.Column("OrderNo", sa.String(20)),
            sa.Column("customer_id", sa.BigInteger),
            sa.Column("product_id", sa.String(20)),
            sa.Column("price", sa.Numeric(10, 3)),
            sa.Column("status", sa.String(20)),
            sa.Column("created_at", sa.DateTime),
        )
        self.table.drop(self.engine, checkfirst=True)
        self.table.create(self.engine)

    def execute(self, statement):
        with self.engine.begin() as connection:
            connection.execute(statement)

    def sell(self, *numbers, **fields):
        usual = {"customer_id": -(2**62) - 1, "product_id": "007", "price": 1.234, "status": "paid"}
        rows = [
            usual | {"id": n, "OrderNo": f"o{n}", "created_at": f"2024-01-{n:02} 10:00:00"} | fields for n in numbers
        ]
        self.execute(sa.table(self.table.name, *map(sa.column, rows[0])).insert().values(rows))

    def pull(self, *options):
        return self.shop.run("events", self.url, "--table", self.table.name, "--json", *options).json


@pytest.fixture(
    scope="module",
    params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mysql"))],
)
def url(request, tmp_path_factory):
    sqlite = nullcontext(f"sqlite:///{tmp_path_factory.mktemp('sql')}/shop.db")
    with sqlite if request.param == "sqlite" else getattr(servers, request.param)() as address:
        yield address


@pytest.fixture
def sales(url, shop, monkeypatch):
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 2)
    monkeypatch.setattr(sql, "BATCH_ROWS", 3)
    return Sales(url, shop)


def test_a_table_arrives_in_batches_with_exact_values(sales, shop):
    sales.sell(*range(1, 8))
    sales.sell(8, product_id=None)
    summary = sales.pull()
    assert (summary["added"], summary["examples"]["product_id is empty"][-6:]) == (7, "line 8")
    assert shop.events("order_id", "customer_id", "product_id", "price", "timestamp") == [
        (f"o{n}", "-4611686018427387905", "007", 1.234, datetime(2024, 1, n, 10, tzinfo=UTC)) for n in range(1, 8)
    ]
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.suffix in (".json", ".csv"))
    assert b"hush" not in kept + json.dumps(summary).encode()


def test_a_query_may_have_colons_and_percent_signs(sales, shop):
    sales.sell(1, 2, 3, 4)
    name = sales.engine.dialect.identifier_preparer.quote(sales.table.name)
    query = f"SELECT id, id AS buyer, ' :a%' AS item FROM {name} WHERE status LIKE 'pa%' AND id > 2;"
    assert shop.run("events", sales.url, "--query", query, "--map", "customer_id=buyer", "--watermark", "id").code == 0
    assert shop.events("customer_id", "product_id") == [("3", " :a%"), ("4", " :a%")]


@pytest.mark.parametrize("column", ["id", "created_at"])
def test_a_watermark_resumes_and_misses_no_late_row(sales, shop, column):
    def pull():
        summary = sales.pull("--watermark", column)
        return summary["read"], summary["added"]

    sales.sell(2, 4, 6, 8, 10, 12)
    assert pull() == (6, 6)
    assert pull() == (3, 0)
    sales.sell(11, 13)
    assert pull() == (5, 2)
    sales.sell(1)  # far below the rows that are read again
    assert pull() == (9, 1)
    assert pull() == (3, 0)


def test_an_identical_line_beyond_the_watermark_still_counts(sales, shop):
    sales.sell(1, 2, 3, 4, 5)
    sales.pull("--watermark", "id")
    sales.sell(6, OrderNo="o1")
    assert sales.pull("--watermark", "id")["added"] == 1
    assert shop.events("order_id").count(("o1",)) == 2


def test_a_cancellation_in_the_database_is_followed(sales):
    sales.sell(1, 2)
    sales.pull()
    sales.execute(sales.table.update().where(sales.table.c.id == 1).values(status="cancelled"))
    assert sales.pull()["undone"] == 1


def test_an_undone_import_is_read_again_in_full(sales, shop):
    sales.sell(1, 2, 3, 4, 5)
    shop.run("undo", sales.pull("--watermark", "id")["import_id"])
    assert sales.pull("--watermark", "id")["added"] == 5


def test_a_schedule_picks_up_new_rows(sales, shop, monkeypatch):
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        sales.sell(2) if len(pauses) == 1 else sys.exit()

    sales.sell(1)
    monkeypatch.setattr(importing, "sleep", pause)
    outcome = shop.run("events", sales.url, "--table", sales.table.name, "--every", "1.5m", "--json")
    assert [json.loads(line)["added"] for line in outcome.out.splitlines()] == [1, 1]
    assert pauses == [90, 90]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--table NAME or --query SQL"),
        (["--table", "missing"], "the database refuses"),
        (["--table", "Order Lines", "--watermark", "changed"], "--watermark names no column"),
    ],
)
def test_a_wrong_request_is_explained(sales, shop, options, cause):
    outcome = shop.run("events", sales.url, *options)
    assert (outcome.code, cause in outcome.err) == (2, True)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_schedule_outlasts_a_server_that_is_down(shop, monkeypatch, scheme):
    monkeypatch.setattr(importing, "sleep", lambda _: sys.exit())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{scheme}://shop:hush@127.0.0.1:{closed.getsockname()[1]}/shop"
        outcome = shop.run("events", url, "--table", "t", "--every", "1s")
    assert "trying again in 1s" in outcome.err
    assert "hush" not in outcome.err


def test_a_missing_sqlite_file_is_not_created(shop):
    assert "there is no SQLite file" in shop.run("events", "sqlite:///typo.db", "--table", "t").err
    assert not Path("typo.db").exists()


def test_a_missing_driver_names_the_extra(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    assert 'pip install ".[sql]"' in shop.run("events", "mysql://127.0.0.1/shop", "--table", "t").err
