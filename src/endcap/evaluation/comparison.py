"""Several models on one test slice: their scores, and what can be concluded from them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from endcap.data.holdout import Slices
from endcap.data.prefilter import Prefilter
from endcap.errors import InvalidInput
from endcap.evaluation import groups, metrics, scoring, statistics
from endcap.evaluation.finding import Finding
from endcap.evaluation.results import Evaluation
from endcap.evaluation.scoring import Scored
from endcap.evaluation.tuning import Settings, Trial

BASELINE = "best sellers"
SIGNIFICANT = 0.01
CURVE_DEPTH = 50


@dataclass(frozen=True)
class Entry:
    settings: Settings
    trials: list[Trial]
    scored: Scored


@dataclass(frozen=True, repr=False)
class Comparison:
    """Where a method takes a `metric`, it defaults to the one that the models were tuned for."""

    entries: Mapping[str, Entry]
    """By name, with `BASELINE` last. All are scored on the same customers."""
    metric: str
    k: int
    slices: Slices
    prefilter: Prefilter

    def __repr__(self) -> str:
        return "\n".join(map(str, self.verdict()))

    @cached_property
    def customers(self) -> pl.DataFrame:
        """A row for each model and customer, with their group and every metric."""
        return self._each(lambda entry: entry.scored.customers)

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """A row for each model, customer and held-back product, with its rank and AUC."""
        return self._each(lambda entry: entry.scored.pairs)

    @cached_property
    def lists(self) -> pl.DataFrame:
        return self._each(lambda entry: entry.scored.lists)

    @cached_property
    def trials(self) -> pl.DataFrame:
        """A row for each trial on the validation slice, with its settings and the spread of the metric."""

        def table(entry: Entry) -> pl.DataFrame:
            rows = [{"trial": n, **t.spread, "seconds": t.seconds, **t.settings} for n, t in enumerate(entry.trials, 1)]
            return pl.DataFrame(rows, infer_schema_length=None)

        return self._each(table)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A row for each model and metric: the mean over customers, and its 95% interval."""

        def table(entry: Entry) -> pl.DataFrame:
            scored = entry.scored
            names = [name for name in metrics.AT_K | metrics.WHOLE if name in scored.customers.columns]
            rows = [{"metric": name, **statistics.spread(scored.values(name))} for name in names]
            coverage = metrics.coverage(scored.lists["product_id"], len(self.slices.dataset.products))
            return pl.DataFrame([*rows, {"metric": "coverage", "mean": coverage}])["metric", "mean", "low", "high"]

        return self._each(table)

    def by_group(self, metric: str | None = None) -> pl.DataFrame:
        """A row for each model and group, with the metric's spread. For AUC, `pair_mean` averages over pairs."""
        metric, rows = metric or self.metric, []
        for name in self._having(metric):
            scored = self.entries[name].scored
            for group, part in groups.each(scored.customers).items():
                row = {"model": name, "group": group, "customers": len(part), "pairs": part["wanted"].sum()}
                row |= statistics.spread(part[metric].to_numpy())
                if metric == "auc":
                    row["pair_mean"] = scored.pairs.join(part, "customer_id", "semi")["auc"].mean()
                rows.append(row)
        return pl.DataFrame(rows)

    def tests(self, metric: str | None = None) -> pl.DataFrame:
        """A row for each two models and group: the paired gain of `model` over `other`, and Wilcoxon's p.

        `p_adjusted` allows for the number of rows, by Benjamini and Yekutieli's method.
        """
        from scipy.stats import false_discovery_control

        metric = metric or self.metric
        parts = {name: groups.each(self.entries[name].scored.customers) for name in self._having(metric)}
        rows = [
            {"model": one, "other": other, "group": group, "customers": len(part)}
            | statistics.difference(part[metric].to_numpy(), parts[other][group][metric].to_numpy())
            for one, other in combinations(parts, 2)
            for group, part in parts[one].items()
        ]
        adjusted = false_discovery_control([row["p"] for row in rows], method="by") if rows else []
        return pl.DataFrame([row | {"p_adjusted": p} for row, p in zip(rows, adjusted, strict=True)])

    def leaders(self, metric: str | None = None) -> dict[str, str]:
        """By group, the model with the highest mean, if its difference from every other is significant."""
        tests, found = self.tests(metric).to_dicts(), {}
        for (group,), part in self.by_group(metric).group_by("group", maintain_order=True):
            best = part.sort("mean")["model"][-1]
            rivals = [test for test in tests if test["group"] == group and best in (test["model"], test["other"])]
            if rivals and all(test["p_adjusted"] < SIGNIFICANT for test in rivals):
                found[group] = best
        return found

    @cached_property
    def curves(self) -> pl.DataFrame:
        """Each model's precision and recall at every list length `n` up to `CURVE_DEPTH` or k."""
        n = np.arange(1, max(CURVE_DEPTH, self.k) + 1)

        def table(entry: Entry) -> pl.DataFrame:
            # Each customer counts once, however many turns they had.
            weight = 1 / pl.col("step").n_unique().over("customer_id") / len(entry.scored.customers)
            weighted = entry.scored.pairs.select("rank", weight=weight, wanted=pl.len().over("customer_id", "step"))
            rank, hit, wanted = (column.to_numpy() for column in weighted.drop_nulls())
            hits, recall = (np.bincount(rank - 1, part, len(n)).cumsum() for part in (hit, hit / wanted))
            return pl.DataFrame({"n": n, "precision": hits / n, "recall": recall})

        return self._each(table)

    @cached_property
    def steps(self) -> pl.DataFrame:
        """Each model's mean of each metric in each step of a replay."""
        means = pl.len().alias("customers"), pl.exclude("customer_id", "history", "wanted").mean()
        return self._each(lambda entry: entry.scored.turns.group_by("step").agg(*means).sort("step"))

    def verdict(self) -> list[Finding]:
        """In plain words: the best model against best sellers, then against the runner-up."""
        values = {name: entry.scored.values(self.metric) for name, entry in self.entries.items()}
        best, *others = sorted((name for name in values if name != BASELINE), key=lambda name: -values[name].mean())
        label = metrics.label(self.metric, self.k)
        return [Finding.of(best, rival, values[best], values[rival], label) for rival in (BASELINE, *others[:1])]

    def evaluation(self, name: str) -> Evaluation:
        """One model's scores in the form that a version's manifest keeps."""
        return scoring.evaluation(self.entries[name].scored, self.entries[BASELINE].scored, self.k)

    def save(self, folder: str | Path) -> None:
        """Write `customers`, `pairs`, `lists` and `trials` as Parquet files."""
        with _writing(folder):
            Path(folder).mkdir(exist_ok=True)
            for name in ("customers", "pairs", "lists", "trials"):
                getattr(self, name).write_parquet(Path(folder, f"{name}.parquet"))

    def report(self, path: str | Path) -> None:
        """Write one HTML page that needs no other file."""
        from endcap.evaluation.report import page  # Matplotlib is slow to import

        html = page(self)
        with _writing(path):
            Path(path).write_text(html, encoding="utf-8")

    def _having(self, metric: str) -> list[str]:
        metrics.check(metric)
        return [name for name, entry in self.entries.items() if metric in entry.scored.customers.columns]

    def _each(self, table: Callable[[Entry], pl.DataFrame]) -> pl.DataFrame:
        tables = {name: table(entry) for name, entry in self.entries.items()}
        named = [part.select(pl.lit(name).alias("model"), pl.all()) for name, part in tables.items() if len(part)]
        return pl.concat(named, how="diagonal_relaxed") if named else pl.DataFrame(schema={"model": pl.String})


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror or error}") from None
