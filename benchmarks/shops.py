"""Generated shops, for tests and benchmarks: long-tailed, with tastes that a model can find."""

import numpy as np
import polars as pl

LARGE = (497_000, 56_000, 3_400_000)
"""Customers, products and events of the shop in Walwyn (2016), "A Recommender System for e-Retail"."""
_START = 1_672_531_200  # 2023-01-01
_YEAR = 365 * 86_400


def shop(customers: int, products: int, events: int, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Events and a catalogue. Each customer buys mostly from two aisles, in orders of about three lines."""
    random = np.random.default_rng(seed)
    aisles = max(2, round(products**0.5 / 2))
    activity = random.lognormal(0, 1, customers)
    orders = events // 3 + 1
    buyer = random.choice(customers, orders, p=activity / activity.sum())
    tastes = random.integers(aisles, size=(customers, 2))
    aisle_of_order, time = (
        tastes[buyer, random.integers(2, size=orders)],
        _START + random.integers(_YEAR, size=orders),
    )
    order = np.sort(random.integers(orders, size=events))
    aisle = np.where(random.random(events) < 0.8, aisle_of_order[order], random.integers(aisles, size=events))
    shelf = ((products // aisles) * random.random(events) ** 2.5).astype(np.int64)
    log = pl.DataFrame({"c": buyer[order], "p": shelf * aisles + aisle, "t": time[order], "o": order}).select(
        customer_id=pl.format("c{}", "c"),
        product_id=pl.format("p{}", "p"),
        timestamp=pl.from_epoch("t"),
        order_id=pl.format("o{}", "o"),
    )
    number = pl.int_range(products)
    catalogue = pl.select(
        product_id=pl.format("p{}", number),
        title=pl.format("Product {} of aisle{}", number, number % aisles),
        category=pl.format("Floor {} > Aisle {}", number % aisles // 4, number % aisles),
        brand=pl.format("Brand {}", number % 7),
        price=1.0 + number % 50,
    )
    return log, catalogue
