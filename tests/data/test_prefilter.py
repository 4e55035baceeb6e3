import pytest

from endcap.data.prefilter import Prefilter
from endcap.errors import InvalidInput
from tests.evaluation.cases import log_of, rows_of
from tests.support import dataset_of

LOG = log_of(("ann", "a", 0), ("bob", "a", 5), ("ann", "b", 5), ("bob", "b", 6), *[("ann", "c", d) for d in (5, 6, 7)])


def products_after(**prefilter):
    return "".join(sorted(row[1] for row in rows_of(Prefilter(**prefilter)(dataset_of(LOG)))))


def test_since_keeps_its_own_moment_and_reads_a_zone():
    assert products_after(since="2015-01-07") == "bcc"
    assert products_after(since="2015-01-07T00:00:00-01:00") == "c"


def test_min_customers_counts_customers_and_not_events():
    assert products_after(min_customers=2) == "aabb"


def test_customers_are_counted_since_the_date():
    assert products_after(since="2015-01-02", min_customers=2) == "bb"


def test_leaving_nothing_is_an_error():
    with pytest.raises(InvalidInput, match="no events are left"):
        products_after(min_customers=3)


def test_since_needs_times():
    with pytest.raises(InvalidInput, match="timestamp"):
        Prefilter(since="2015-01-01")(dataset_of([{"customer_id": "ann", "product_id": "a"}]))
