"""Whether an alias is due to be trained again, and with what."""

from datetime import datetime, timedelta

import polars as pl

from endcap.errors import NotReady
from endcap.online.settings import Online, Retraining, next_time
from endcap.store.runs import Cause
from endcap.store.store import Store
from endcap.training.recipe import Recipe


def due(store: Store, alias: str, plan: Retraining, online: Online, now: datetime) -> Cause | None:
    """It counts from the alias's last run, whatever became of that, so a refusal is not tried again and again."""
    if store.promotions.of(alias).held_since or not store.lake.snapshot().events:
        return None
    live, last = store.live(alias), store.runs.last(alias)
    if not (live or plan.model):
        return None
    if last:
        since, commit = last.started_at, last.snapshot.events
    elif live:
        since, commit = live.created_at, live.snapshot.events
    else:
        return "schedule"
    if plan.schedule and next_time(plan.schedule, since) <= now:
        return "schedule"
    if plan.after_events and store.lake.arrivals(commit).select(pl.len()).collect().item() >= plan.after_events:
        return "events"
    # If retraining did not help, it will not help again until there is a period's worth of new events.
    tried = last and last.cause == "drift" and now < since + timedelta(seconds=online.recent_seconds)
    rate = store.served.hit_rates().get(alias)
    if plan.drift and not tried and live and rate and rate.version == live.version and rate.fell(plan.drift):
        return "drift"
    return None


def recipe(store: Store, alias: str, plan: Retraining, usual: Recipe) -> Recipe:
    """`usual` has the deployment's trials and weights."""
    if plan.model:
        return usual.model_copy(update={"model": plan.model, "settings": plan.settings, "tune": plan.tune})
    if not (live := store.live(alias)):
        raise NotReady(f"{alias} has no sound version whose recipe could be used again: run `endcap train`")
    return Recipe.model_validate(live.recipe | {"retune": False, "trials": usual.trials, "weights": usual.weights})
