import bz2
import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from endcap import limits

CLEAN = """order_id,customer_id,product_id,timestamp,quantity,price
A1,007,Café,2024-01-31 14:05:00,1,1234.5
A2,-18,"p,2",2024-02-03 09:00:00,2,0.99
"""
COLUMNS = CLEAN.split("\n")[0].split(",")
EXPECTED = [
    ("A1", "007", "Café", datetime(2024, 1, 31, 14, 5, tzinfo=UTC), 1, 1234.5),
    ("A2", "-18", "p,2", datetime(2024, 2, 3, 9, tzinfo=UTC), 2, 0.99),
]
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)


def rewritten(change=lambda row: row, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(change, csv.reader(io.StringIO(CLEAN))))
    return out.getvalue()


def zipped(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def workbook(**sheets):
    options = {"default_date_format": "dd/mm/yy", "remove_timezone": True}
    with xlsxwriter.Workbook(out := io.BytesIO(), options) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return out.getvalue()


def parquet(table):
    table.write_parquet(out := io.BytesIO())
    return out.getvalue()


TYPED = pl.DataFrame(EXPECTED, COLUMNS, orient="row")
JSON_LINES = "".join(json.dumps(row, default=str) + "\n" for row in TYPED.to_dicts())
SAVED = {
    "clean.csv": CLEAN,
    "semicolons.csv": rewritten(delimiter=";"),
    "tabs.TSV": rewritten(delimiter="\t"),
    "bars.txt": rewritten(delimiter="|"),
    "quoted.csv": "\ufeff" + rewritten(quoting=csv.QUOTE_ALL),
    "carriage-returns.csv": CLEAN.replace("\n", "\r"),
    "no-last-line-end.csv": CLEAN.strip(),
    "blank-rows.csv": f"\n{HEADER}\n{FIRST}  \n,,,,,\n{SECOND}\n,,\n",
    "title.csv": 'Sales, 12" range\nCustomer:,all\n\n' + CLEAN,
    "separator-line.csv": "sep=;\n" + rewritten(delimiter=";"),
    "reversed [copy].csv": rewritten(lambda row: ["", *row[::-1], ""]),
    "padded.csv": CLEAN.replace(",", ", ").replace("p, 2", "p,2"),
    "words.csv": 'Invoice No.,"CUSTOMER\nID",StockCode ,Order date,Qty,Unit-Price\n' + FIRST + SECOND,
    "orders.csv.gz": gzip.compress(CLEAN.encode()),
    "orders.tsv.bz2": bz2.compress(rewritten(delimiter="\t").encode()),
    "orders.zip": zipped(**{"export/orders.csv": CLEAN, "__MACOSX/._orders.csv": "\0", "README.md": "hello"}),
    "orders.jsonl": "\ufeff" + JSON_LINES + "\n",
    "orders.ndjson.gz": gzip.compress(JSON_LINES.encode()),
    "orders.parquet": parquet(TYPED.cast({"order_id": pl.Categorical})),
    "orders.xlsx": workbook(Notes=[["Read me"]], Sales=[["Sales"], [], COLUMNS, EXPECTED[0], [], EXPECTED[1]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_events(shop, name):
    summary = shop.add(SAVED[name], name=name)
    assert (summary["read"], summary["added"]) == (2, 2)
    assert shop.events(*COLUMNS) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(shop, encoding):
    assert "--encoding" in shop.refusal(CLEAN.encode(encoding))
    shop.add(CLEAN.encode(encoding), "--encoding", encoding)
    assert shop.events(*COLUMNS) == EXPECTED


def test_a_wrong_byte_far_down_is_refused_too(shop):
    assert "--encoding" in shop.refusal((HEADER + SECOND * 10_000 + FIRST).encode("cp1252"))


@pytest.mark.parametrize("source", ["exports", "exports/**/*.csv"])
def test_overlapping_files_of_a_folder_count_once(shop, source):
    shop.write("exports/january.csv", HEADER + FIRST + FIRST)
    shop.write("exports/later/both.csv", SAVED["words.csv"] + FIRST)
    shop.write("exports/README.md", "Not orders")
    shop.write("exports/endcap-rejected-1.csv", "Not orders")
    summary = shop.run("events", source, "--json").json
    assert [summary[key] for key in ("files", "read", "added", "already_known")] == [2, 5, 3, 2]
    assert len(summary["mappings"]) == 2


def test_one_bad_file_keeps_a_whole_folder_out(shop):
    shop.write("exports/a.csv", CLEAN)
    shop.write("exports/b.csv", "a,b\n1,2\n")
    assert "exports/b.csv: no column" in shop.run("events", "exports").err
    assert not Path(shop.store.url).exists()


def test_a_workbook_with_two_tables_needs_one_named(shop):
    book = workbook(January=[COLUMNS, EXPECTED[0]], February=[COLUMNS, EXPECTED[1]])
    assert "--sheet, from: January, February" in shop.refusal(book, name="a.xlsx")
    shop.add(book, "--sheet", "February", name="a.xlsx")
    assert shop.events(*COLUMNS) == EXPECTED[1:]


def test_json_keeps_long_ids_and_fields_that_appear_late(shop):
    lines = (
        '{"user_id": 1, "item_id": "x"}\n{"user_id": 12345678901234567890123, "item_id": 1.50, "context": {"a": "b"}}'
    )
    assert shop.add(lines + "\n{broken\n", name="a.jsonl")["examples"] == {
        "the line is not a JSON object": "a.jsonl, line 3"
    }
    assert shop.events("customer_id", "product_id", "context") == [
        ("1", "x", None),
        ("12345678901234567890123", "1.50", '{"a": "b"}'),
    ]


@pytest.mark.parametrize("block", [64, limits.ROW_BYTES])
def test_rejected_rows_are_written_with_their_lines(shop, monkeypatch, block):
    monkeypatch.setattr(limits, "ROW_BYTES", block)
    good = 'c,p,1,"two\nlines"\n'
    text = f"Title\ncustomer_id,product_id,qty,note\n{good}c,p,=2+2,\n\nc,p\n{good * 9},p,1,\nc,,1,\nc,p,1,,extra\n"
    summary = shop.add(text, "--rejects", "bad.csv")
    assert (summary["read"], summary["added"], summary["rejected"]) == (15, 10, 5)
    rejected = list(csv.DictReader(Path("bad.csv").read_text().splitlines()))
    assert [int(row["rejected_line"]) for row in rejected] == [5, 7, 26, 27, 28]
    assert (rejected[0]["qty"], rejected[1]["rejected_text"]) == ("'=2+2", "c,p")
    assert summary["rejected_by_reason"] == {
        "quantity must be a number such as 12.5": 1,
        "the row does not have the header's 4 fields": 2,
        "an event needs a customer_id, a visitor_id or an order_id": 1,
        "product_id is empty": 1,
    }


def test_a_repeated_header_and_a_total_are_not_products(shop):
    summary = shop.stock("SKU,Name\na,Mug\nb,Cup\nSKU,Name\nTotal,A cleaner\nTotal,\n")
    assert summary["rejected_by_reason"] == {"the row repeats the header": 1, "the row is a total": 1}
    assert shop.products("title") == {"a": ("Mug",), "b": ("Cup",), "Total": ("A cleaner",)}


def test_values_that_look_like_names_are_not_the_header(shop):
    shop.add("customer_id,product_id,a,b\nuser,item,email,order\n")
    assert shop.events("customer_id", "product_id") == [("user", "item")]


def test_a_header_alone_imports_nothing(shop):
    assert shop.add(HEADER)["read"] == shop.stock("product_id,title")["read"] == 0


def test_a_field_over_its_limit_rejects_its_row(shop):
    rows = f"product_id,title\n{'a' * 256},{'t' * 100_000}\nb,\n{'c' * 257},\nd,{'t' * 100_001}\n"
    assert set(shop.stock(rows)["rejected_by_reason"]) == {
        "product_id must be text of up to 256 characters, or a whole number",
        "title must be text of up to 100,000 characters",
    }
    assert set(shop.products()) == {"a" * 256, "b"}


LONG = "x" * (2 * limits.ROW_BYTES + 1)
REFUSED = {
    "empty.csv": ("\n", "the file is empty"),
    "no-header.csv": ("ada@example.com,p1\n", "the header has '<email>', 'p1'. Say which with --map product_id="),
    "nobody.csv": ("product_id\np\n", "--map customer_id="),
    "twins.csv": ("customer_id,product_id,product_id\nc,p,q\n", "both 'product_id' and 'product_id (2)'"),
    "mostly-wrong.csv": ("customer_id,product_id,qty\nc,p,1\nc,p,x\nc,p,y\n", "2 of 3 rows are rejected"),
    "open-quote.csv": (CLEAN + 'A3,"c,p,,,\n' + FIRST, "line 4: a quote is not closed"),
    "open-last-quote.csv": ('customer_id,product_id\na,p\nb,"q\nc,r\n', "line 3: a quote is not closed"),
    "long-row.csv": (CLEAN + LONG + ",c,p,,,\n" + FIRST, "longer than the limit of 4 MiB"),
    "long-header.csv": (LONG, "over 100,000 characters"),
    "long-line.jsonl": (JSON_LINES + LONG, "line 3 is longer than the limit of 4 MiB"),
    "list.json": ('[{"product_id": 1}]', "one object on each line"),
    "cut.csv.gz": (gzip.compress((CLEAN * 50).encode())[:-20], "cannot be read"),
    "text.parquet": (CLEAN, "cannot be read"),
    "text.xlsx": (CLEAN, "not a readable workbook"),
    "text.zip": (CLEAN, "cannot be read"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(shop, name):
    content, cause = REFUSED[name]
    message = shop.refusal(content, name=name)
    assert message.startswith(f"error: {name}: ")
    assert cause in message


def test_a_workbook_keeps_long_ids_only_as_text(shop):
    rounded = workbook(Sales=[["user", "item"], [8.84529878129943e18, "p"]])
    assert "rounded the customer_id" in shop.refusal(rounded, name="orders.xlsx")
    ids = ["1000000000000000", "8845298781299428018"]
    shop.add(workbook(Sales=[["user", "item"], *([name, "p"] for name in ids)]), name="orders.xlsx")
    assert shop.events("customer_id") == [(name,) for name in ids]


def test_rows_between_two_stray_quotes_are_pointed_out(shop):
    summary = shop.add('order,item name,qty\n1,"Big mug,1\n2,Cap,1\n3,Pan 12",1\n')
    assert "stray quote" in summary["notes"][0]
