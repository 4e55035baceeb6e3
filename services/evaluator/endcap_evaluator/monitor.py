"""Measure what is live, again and again, for retraining, `status` and Prometheus."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from prometheus_client import Gauge

from endcap.online import hit_rates, results
from endcap.runtime.settings import Settings
from endcap.store.store import Store

_ALIAS, _VARIANT = ["tenant", "alias"], ["tenant", "experiment", "variant"]
_AGE = Gauge("endcap_model_age_seconds", "Since the promoted version was fitted.", _ALIAS)
_NDCG = Gauge("endcap_model_ndcg", "The promoted version's score on its hold-out.", _ALIAS)
_BASELINE = Gauge("endcap_model_best_sellers_ndcg", "That of best sellers on the same.", _ALIAS)
_HELD = Gauge("endcap_model_held", "Whether a rollback holds the alias against retraining.", _ALIAS)
_RUN = Gauge("endcap_last_run", "What started the alias's last run, and how it ended.", [*_ALIAS, "cause", "outcome"])
_HITS = Gauge("endcap_hit_rate", "How often what people took was on their list.", [*_ALIAS, "period"])
_CUSTOMERS = Gauge("endcap_experiment_customers", "How many a variant has served.", _VARIANT)
_MEAN = Gauge("endcap_experiment_mean", "A variant's mean over customers.", [*_VARIANT, "metric"])
_GAIN = Gauge("endcap_experiment_gain", "That mean less the control's.", [*_VARIANT, "metric", "bound"])
_SKEWED = Gauge("endcap_experiment_skewed", "Whether the sizes contradict the split.", ["tenant", "experiment"])
_GAUGES = (_AGE, _NDCG, _BASELINE, _HELD, _RUN, _HITS, _CUSTOMERS, _MEAN, _GAIN, _SKEWED)
_EXPIRY_SECONDS = 3_600
_REST = 3  # times as long as a measurement took, so that a large log cannot take all of the processor

_Sample = tuple[Gauge, tuple[str, ...], float | None]


class Monitor:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._online = store, settings.online
        self._rested = self._expiry = 0.0

    def measure(self) -> None:
        if (start := time.monotonic()) < self._rested:
            return
        self._store.served.record(hit_rates.measure(self._store, self._online, datetime.now(UTC)))
        samples = [*self._models(), *self._experiments()]
        for gauge in _GAUGES:
            gauge.remove_by_labels({"tenant": self._store.tenant})
        for gauge, labels, value in samples:
            if value is not None:
                gauge.labels(self._store.tenant, *labels).set(value)
        self._rested = time.monotonic() + _REST * (time.monotonic() - start)
        if start > self._expiry:
            results.expire(self._store, self._online.keep_days)
            self._expiry = start + _EXPIRY_SECONDS

    def _models(self) -> Iterator[_Sample]:
        for alias in self._store.promotions.aliases():
            yield _HELD, (alias,), self._store.promotions.of(alias).held_since is not None
            if live := self._store.live(alias):
                yield _AGE, (alias,), (datetime.now(UTC) - live.created_at).total_seconds()
            if live and live.evaluation:
                yield _NDCG, (alias,), live.evaluation.scores.ndcg
                yield _BASELINE, (alias,), live.evaluation.best_sellers.ndcg
            if run := self._store.runs.last(alias):
                yield _RUN, (alias, run.cause, run.outcome), 1
        for alias, rate in self._store.served.hit_rates().items():
            yield _HITS, (alias, "recent"), rate.recent
            yield _HITS, (alias, "earlier"), rate.earlier

    def _experiments(self) -> Iterator[_Sample]:
        for experiment in (each for each in self._store.experiments.all() if each.state == "running"):
            found = results.of(self._store, experiment)
            yield _SKEWED, (experiment.name,), found.skewed
            for variant in found.variants:
                yield _CUSTOMERS, (experiment.name, variant.name), variant.customers
                for measure in variant.measures:
                    labels = experiment.name, variant.name, measure.metric
                    yield _MEAN, labels, measure.mean
                    if measure.low is not None and measure.high is not None:
                        yield _GAIN, (*labels, "low"), measure.low
                        yield _GAIN, (*labels, "estimate"), (measure.low + measure.high) / 2
                        yield _GAIN, (*labels, "high"), measure.high
