"""Small logs, and splits read back as plain ids."""

from datetime import UTC, datetime, timedelta

from endcap.compute.sparse import row_of_each

START = datetime(2015, 1, 1, tzinfo=UTC)
TABLE_3_4 = [
    {"customer_id": customer, "product_id": product, "timestamp": f"2015-01-01 {time}"}
    for customer, product, time in [
        ("1", "2", "08:01:23"),
        ("2", "1", "08:02:20"),
        ("1", "3", "08:15:00"),
        ("1", "2", "08:30:25"),
        ("1", "1", "08:45:15"),
        ("2", "3", "09:30:52"),
    ]
]
"""The worked example in Walwyn, A Recommender System for e-Retail."""


def log_of(*rows):
    """From (customer, product, day)."""
    return [{"customer_id": c, "product_id": p, "timestamp": START + timedelta(days=day)} for c, p, day in rows]


def rows_of(dataset):
    """Each event's customer, product and time, sorted."""
    events = dataset.histories.events
    customers = dataset.customers.names.gather(dataset.histories.owners)
    products = dataset.products.names.gather(events["product"].copy())
    return sorted(zip(customers, products, events["time"].tolist(), strict=True))


def truth_of(split):
    truth = split.gathered().truth
    customers = split.customers.gather(row_of_each(truth.indptr))
    return set(zip(customers, split.past.products.names.gather(truth.columns), strict=True))
