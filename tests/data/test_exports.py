from pathlib import Path

import polars as pl
import pytest

from endcap.data import exports
from endcap.errors import InvalidInput

KNOWN = pl.LazyFrame({"customer_id": ["007", "-5", " padded ", "padded", "=me", "17850"]})


def lists(*ids):
    return pl.DataFrame([(name, 1, name, -0.5) for name in ids], exports.COLUMNS, orient="row")


def listed(content):
    Path("ids.txt").write_bytes(content.encode())
    ids, strangers = exports.read_customer_ids(Path("ids.txt"), KNOWN)
    return ids.to_list(), strangers


def test_csv_defuses_formulas_and_leaves_numbers():
    formulas, plain = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "\tx", " =1"], ["-8845298781299428018", "007", "a=b", "-1.5"]
    assert exports.write([lists(*formulas), lists(*plain)], Path("out.csv")) == 10
    written = pl.read_csv("out.csv", infer_schema=False)
    assert written.rows() == [(name, "1", name, "-0.5") for name in [*(f"'{text}" for text in formulas), *plain]]


def test_parquet_keeps_every_id():
    exports.write([lists("=1+1")], Path("out.parquet"))
    assert pl.read_parquet("out.parquet").equals(lists("=1+1"))


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def failing():
        yield lists("a")
        raise InvalidInput("stop")

    Path("out.csv").write_text("old")
    with pytest.raises(InvalidInput):
        exports.write(failing(), Path("out.csv"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_known_ids_are_taken_exactly():
    assert listed("007\n-5\n padded \nnew\n") == (["007", "-5", " padded ", "new"], 1)


def test_what_editors_add_around_ids_is_dropped():
    saved = '\ufeffCustomer ID\r\n007 \r\n\r\n  \r"-5",\r\'=me\n17850.0'
    assert listed(saved) == (["007", "-5", "=me", "17850"], 0)


@pytest.mark.parametrize(("content", "cause"), [("\n", "lists no customers"), ("007\n" + "x" * 257, "line 2")])
def test_a_useless_list_is_refused(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        listed(content)
