"""How often people take what the live versions have just shown them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from endcap import defaults
from endcap.data.ids import hashed
from endcap.evaluation import sequential
from endcap.online import outcomes
from endcap.online.settings import Online
from endcap.store.served import HitRate
from endcap.store.store import Store

_PERIODS = 8  # a week before the recent day, so that every weekday is in it
_MOST_LISTS = 200_000


def measure(store: Store, online: Online, now: datetime) -> dict[str, HitRate]:
    """For each alias whose live version has lists that were followed. A list counts once its time is up."""
    within, period = timedelta(seconds=online.hit_seconds), timedelta(seconds=online.recent_seconds)
    end = now - within
    lists = store.served.table.rows().filter(pl.col("time").is_between(start := end - _PERIODS * period, end))
    if not (count := lists.select(pl.len()).collect().item()):
        return {}
    lists = lists.filter(hashed(pl.col("token")) % (1 + count // _MOST_LISTS) == 0)
    lists = lists.with_columns(pl.col("products").list.head(defaults.LIST_LENGTH))
    followed = outcomes.hits(store, lists, start, within).select("alias", "version", "time", "person", "hit").collect()
    rates = {}
    for alias, version in store.promotions.current().items():
        recent = (pl.col("version") == version) & (pl.col("time") > end - period)
        people = followed.filter(alias=alias).group_by("person", recent=recent).agg(pl.mean("hit"))
        if customers := int(people["recent"].sum()):
            found = sequential.compare(people["hit"].to_numpy()[None], people["recent"].to_numpy(), 2, len(people))
            (earlier, rate), margin = found.means[0], found.margins[0, 1]
            rates[alias] = HitRate(
                version=version,
                recent=rate,
                customers=customers,
                earlier=earlier if customers < len(people) else None,
                margin=margin if np.isfinite(margin) else None,
            )
    return rates
