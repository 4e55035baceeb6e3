"""NDCG@10 of placements on the newest 5% of events, beside the obvious ways to fill them. For docs/serving.md.

python -m benchmarks.placements DATA_FOLDER [--validation]
"""

import argparse
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import models_data as data
from endcap import models
from endcap.cli import demo
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.evaluation import statistics
from endcap.ranking import placing
from endcap.ranking.customers import Customers
from endcap.ranking.local import Local, at_once
from endcap.ranking.placements import Kind, Placement

K, CASES, SHARE = 10, 2_000, 0.05


class Case(NamedTuple):
    customer: str
    current: list[str]
    truth: set[str]


Lister = Callable[[Case], list[str]]


@dataclass
class Trial:
    past: pl.DataFrame
    future: pl.DataFrame
    catalogue: pl.DataFrame

    @cached_property
    def version(self) -> Local:
        dataset = data.dataset_of(self.past, self.catalogue)
        model = models.with_placements(models.fit("hybrid", {"blend": "fixed"}, dataset), dataset)

        def look_up(customer: str, visitor: str) -> Customers:
            histories = dataset.histories.take(dataset.customers.indexes([customer]))
            return Customers.of(model.head, histories, model.shapes)

        return Local("", model, look_up)

    def placement(self, kind: Kind, level: placing.Level = placing.Level.FULL) -> Lister:
        version, products = self.version, self.version.head.encoding.products

        def listed(case: Case) -> list[str]:
            ask = placing.Ask(Placement(kind=kind), K, current=products.known(case.current), level=level)
            plan = at_once(placing.plan(version, at_once(version.customer(case.customer, "", fold=True)), ask))
            return [products.names[index] for index in at_once(placing.page(version, plan, ask)).products]

        return listed

    def groups(self, by: str, given: int) -> list[Case]:
        """A few products of each later order or customer, and the rest as the truth."""
        known = self.future.filter(pl.col("product_id").is_in(self.past["product_id"].unique().implode()))
        groups = known.drop_nulls(by).group_by(by).agg(pl.col("product_id").unique().sort()).sort(by)["product_id"]
        shuffled = [random.Random(at).sample(group, len(group)) for at, group in enumerate(groups.to_list())]
        return [Case("", group[:given], set(group[given:])) for group in shuffled if len(group) > given]

    def repeats(self) -> list[Case]:
        again = self.future.join(self.past, on=["customer_id", "product_id"], how="semi")
        bought = again.group_by("customer_id").agg("product_id").sort("customer_id")
        return [Case(customer, [], set(products)) for customer, products in bought.rows()]

    def best_sellers(self, within_category: bool) -> Lister:
        sold = self.past.group_by("product_id").agg(pl.col("customer_id").n_unique())
        ranked = sold.join(self.catalogue, on="product_id", how="left").sort(
            "customer_id", "product_id", descending=True
        )
        overall, category_of = ranked["product_id"][: 2 * K].to_list(), dict(ranked["product_id", "category"].rows())
        shelves = (
            dict(ranked.group_by("category").agg(pl.col("product_id").head(2 * K)).rows()) if within_category else {}
        )
        return lambda case: _first([*shelves.get(category_of[case.current[0]], ()), *overall], case)

    def most_often_together(self) -> Lister:
        lines = self.past.select("order_id", "product_id").unique()

        def listed(case: Case) -> list[str]:
            orders = lines.filter(pl.col("product_id").is_in(case.current)).select("order_id")
            counts = (
                orders.join(lines, on="order_id")["product_id"].value_counts().top_k(2 * K, by=["count", "product_id"])
            )
            return _first(counts.sort("count", "product_id", descending=True)["product_id"].to_list(), case)

        return listed

    def own(self, *order: str) -> Lister:
        pairs = self.past.group_by("customer_id", "product_id").agg(
            often=pl.col("timestamp").dt.date().n_unique(), lately=pl.max("timestamp")
        )
        ranked = (
            pairs.sort(*order, "product_id", descending=True).group_by("customer_id").agg(pl.col("product_id").head(K))
        )
        lists = dict(ranked.rows())
        return lambda case: lists[case.customer]

    def contests(self) -> Iterator[tuple[str, list[Case], Lister, dict[str, Lister]]]:
        shelf = {"best sellers of its category": self.best_sellers(within_category=True)}
        yield "similar", self.groups("customer_id", 1), self.placement("similar"), shelf
        usual = {"most often in the same order": self.most_often_together(), "best sellers": self.best_sellers(False)}
        for given in (1, 3):
            yield (
                f"bought-together, from {given}",
                self.groups("order_id", given),
                self.placement("bought-together"),
                usual,
            )
        own = {"most often bought": self.own("often", "lately"), "last bought": self.own("lately", "often")}
        yield "buy-again", self.repeats(), self.placement("buy-again"), own


def trial(name: str, folder: Path, validation: bool) -> Trial:
    if name == "complete-journey":
        log, catalogue = demo.complete_journey()
    elif name == "online-retail":
        lines = data.csv(folder / "online-retail/online_retail.csv.gz").drop_nulls("CustomerID")
        lines = lines.filter(pl.col("Quantity").cast(int) > 0).rename({"StockCode": "product_id"})
        log = lines.select(
            "product_id", customer_id="CustomerID", timestamp="InvoiceDate", order_id="InvoiceNo"
        ).unique()
        catalogue = lines.group_by("product_id").agg(title=pl.first("Description"))
    else:
        log, catalogue = (data.csv(folder / f"amazon-beauty/{part}.csv.gz") for part in ("events", "products"))
    log = as_events(log).select("customer_id", "product_id", "timestamp", "order_id")
    for _ in range(1 + validation):
        held = log["timestamp"] >= log["timestamp"].quantile(1 - SHARE)
        log, future = log.filter(~held), log.filter(held)
    return Trial(log, future, as_products(catalogue))


def ndcg(lister: Lister, cases: list[Case]) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(K) + 2)
    gains = ([discounts[at] for at, product in enumerate(lister(case)) if product in case.truth] for case in cases)
    return np.array([sum(gain) / discounts[: len(case.truth)].sum() for gain, case in zip(gains, cases, strict=True)])


def sampled(cases: list[Case]) -> list[Case]:
    return random.Random(0).sample(cases, min(CASES, len(cases)))


def _first(products: list[str], case: Case) -> list[str]:
    return [product for product in dict.fromkeys(products) if product not in case.current][:K]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--validation", action="store_true", help="use the 5%% before the newest")
    arguments = parser.parse_args()
    for name in ("online-retail", "complete-journey", "amazon-beauty"):
        for label, every, ours, rivals in trial(name, arguments.folder, arguments.validation).contests():
            if cases := sampled(every):
                scores = ndcg(ours, cases)
                for rival, lister in rivals.items():
                    gains = scores - ndcg(lister, cases)
                    theirs, gain = (scores - gains).mean(), f"{gains.mean():+.3f} ± {statistics.margin(gains):.3f}"
                    print(f"{name}, {label}, {len(cases):,} cases: {scores.mean():.3f}; {rival} {theirs:.3f}; {gain}")
