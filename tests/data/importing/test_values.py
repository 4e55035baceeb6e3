from datetime import UTC, datetime

import pytest

from endcap import limits


def table(column, values, separator=","):
    rows = [("order_id", "product_id", column), *((f"{n:04}", "p", f'"{value}"') for n, value in enumerate(values))]
    return "".join(separator.join(row) + "\n" for row in rows)


def stored(shop, column):
    return [value for _, value in shop.events("order_id", column)]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "-3", "4294967296", "-9223372036854775808", "NA", "null", " a b ", "1e5", "+1", "É", "é"],
        ["1.0", "1", "1.1"],
        ["1.0", "01"],
    ],
)
def test_ids_are_kept_exactly(shop, ids):
    shop.add(table("customer_id", ids))
    assert stored(shop, "customer_id") == ids


def test_a_float_suffix_does_not_split_a_customer(shop):
    shop.add(table("customer_id", ["17850.0", "", "17850", "-2.00", "90071992547409931.0"]))
    assert stored(shop, "customer_id") == ["17850", None, "17850", "-2", "90071992547409931"]
    assert shop.add(table("customer_id", ["17850"]))["added"] == 0


def test_a_float_suffix_that_has_to_stay_is_pointed_out(shop):
    text = table("customer_id", ["1.0", "2.0", "nan"])
    assert "such as 'nan'" in shop.add(text, "--dry-run")["notes"][0]
    shop.add(text, "--guest", "nan")
    assert stored(shop, "customer_id") == ["1", "2", None]


def test_ids_that_a_spreadsheet_rounded_are_not_merged(shop):
    assert "rounded the customer_id" in shop.refusal(table("customer_id", ["8.8453E+18", "8,8453E+18", "12"]))


@pytest.mark.parametrize(
    "pair",
    [
        ("1706709900", "1706918400"),
        ("1706709900000", "1706918400.0"),
        ("2024-01-31T14:05:00Z", "2024-02-03T00:00:00Z"),
        ("2024-01-31 09:05:00 -0500", "2024-02-03 05:30:00 +0530"),
        ("2024-01-31T15:05:00.000+01:00", " 2024-02-03 "),
        ("31/01/2024 14:05", "03/02/2024"),
        ("1/31/2024 2:05:00 PM", "2/3/2024 12:00 AM"),
        ("31.01.24, 14:05", "03.02.24"),
        ("31-01-24 14:05:00", "03-02-24 00:00:00"),
        ("2024/01/31 14:05:00 UTC", "2024/02/03"),
        ("Wed, 31 Jan 2024 15:05:00 GMT+0100", "February 3, 2024"),
        ("31-Jan-2024 14:05", "20240203"),
        ("45322.586805556", "45325"),
        ("202401311405", "202402030000"),
        ("Wed 31/01/2024 - 14:05", "Saturday, 03/02/2024"),
        ("31/01/2024 2:05pm", "03/02/2024 12am"),
    ],
)
def test_usual_spellings_of_time_are_the_same_moments(shop, pair):
    shop.add(table("timestamp", [*pair, "0000-00-00 00:00:00"]))
    expected = [datetime(2024, 1, 31, 14, 5, tzinfo=UTC), datetime(2024, 2, 3, tzinfo=UTC), None]
    assert stored(shop, "timestamp") == expected


@pytest.mark.parametrize(
    "value", ["14:05", "Jan 31", "March 2024", "2024", "17", "31/02/2024", "2024-01-31 9:00 CST", "1/2/2024 UTC"]
)
def test_a_time_is_never_made_up(shop, value):
    assert "timestamp must be" in shop.refusal(table("timestamp", [value]))


@pytest.mark.parametrize("header", ["Date,Time", "Order Date,Order Time", "transaction_date,transaction_time"])
def test_a_time_of_day_in_its_own_column_joins_the_date(shop, header):
    for when in ("31/01/2024,9:05", "31/01/2024,2:05 PM", "2024-01-31,1899-12-31 15:05:00", "2024-01-31,"):
        assert shop.add(f"user,item,{header}\nc,p,{when}\n")["added"] == 1
    shop.add(f"user,item,{header}\nc,p,2024-01-31 18:00,18:00\n")
    assert sorted(time.hour for (time,) in shop.events("timestamp")) == [0, 9, 14, 15, 18]
    assert "time_of_day must be" in shop.refusal(f"user,item,{header}\nc,p,2024-01-31,late\n")


@pytest.mark.parametrize(("order", "months"), [("day-first", [2, 4]), ("month-first", [1, 3])])
def test_ambiguous_dates_need_their_order_named(shop, order, months):
    text = table("timestamp", ["01/02/2024", "03/04/2024"])
    assert "01/02/2024 is ambiguous" in shop.refusal(text)
    shop.add(text, "--dates", order)
    assert [time.month for time in stored(shop, "timestamp")] == months


def test_dates_in_both_orders_are_refused(shop):
    assert "--dates day-first" in shop.refusal(table("timestamp", ["01/02/2024", "13/02/2024", "02/13/2024"]))


def test_the_last_row_can_settle_the_first(shop, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 256)
    shop.add("user,item,date,price\n" + "c,p,01/02/2024,1.200\n" * 40 + 'c,p,13/02/2024,"3,5"\n')
    assert {(time.month, price) for time, price in shop.events("timestamp", "price")} == {(2, 1200), (2, 3.5)}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["12,5", "1.234,50", "1.234", "1,234"], [12.5, 1234.5, 1234, 1.234]),
        (["12.5", "1,234.50", "1.234", "1,234"], [12.5, 1234.5, 1.234, 1234]),
        (["1\u202f234,5 €", "$3", "EUR 4,00", "1'200", "1.5e2", "0,125"], [1234.5, 3, 4, 1200, 150, 0.125]),
        (["n/a", "NULL", " 2 ", "１２"], [None, None, 2, 12]),
    ],
)
def test_numbers_are_read_as_their_column_shows(shop, written, meant):
    shop.add(table("price", written, ";"))
    assert stored(shop, "price") == meant


@pytest.mark.parametrize(("mark", "meant"), [("point", 1.234), ("comma", 1234)])
def test_an_ambiguous_number_needs_its_mark_named(shop, mark, meant):
    assert "--decimal" in shop.refusal(table("price", ["1.234"], ";"))
    assert "--decimal" in shop.refusal(table("price", ["1,234"]))
    shop.add(table("price", ["1.234"], ";"), "--decimal", mark)
    assert stored(shop, "price") == [meant]


def test_a_comma_separated_file_has_decimal_points(shop):
    shop.add(table("price", ["1.234"]))
    assert stored(shop, "price") == [1.234]


@pytest.mark.parametrize("value", ["about 3", "1,2,3", "inf", "#DIV/0!", "(5)"])
def test_a_number_is_never_made_up(shop, value):
    assert "price must be" in shop.refusal(table("price", [value]))


def test_an_email_address_with_an_apostrophe_is_hidden_whole(shop):
    assert '"<email>"' in shop.refusal(table("price", ["first.o'last@example.com"]))
