"""Erase the customers who have tombstones. Every step can be repeated, so any process may finish another's work."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from endcap import limits
from endcap.errors import InvalidInput, Unavailable
from endcap.store import buckets
from endcap.store.forgotten import Erased
from endcap.store.live_erasure import LiveErasure
from endcap.store.store import Store


class Receipt(NamedTuple):
    events: int
    """How many of the customers' events the lake had."""
    warnings: list[str]
    """What could not be erased, and what to do about it."""


def forget(store: Store, live: LiveErasure | None, customer_ids: Collection[str]) -> Receipt:
    if not 1 <= len(customer_ids) <= limits.BATCH_SIZE or not all(name.strip() for name in customer_ids):
        raise InvalidInput(f"customer_ids must have from 1 to {limits.BATCH_SIZE:,} ids, none of them blank")
    for customer_id in customer_ids:
        limits.check_id("customer_ids", customer_id)
    if live:
        with suppress(Unavailable):  # it is only for the count
            live.drain()
    theirs = store.lake.events().filter(pl.col("customer_id").is_in(list(customer_ids)))
    count = theirs.select(pl.len()).collect().item()
    store.lake.forgotten.add("customer_id", list(customer_ids))
    return Receipt(count, finish(store, live))


def finish(store: Store, live: LiveErasure | None) -> list[str]:
    """Do what is left, if anything. Returns warnings."""
    forgotten, settled = store.lake.forgotten, None
    # Each round may find more visitor ids, in the lake or among the events that were not yet drained.
    while settled != (settled := forgotten.tombstones().commit):
        try:
            if live and live.behind(settled):
                live.remove(settled)
                live.drain()
        finally:
            if forgotten.pending():
                erase_store(store)
    return live.scrub(settled) if live and settled and live.behind(settled) else []


def erase_store(store: Store) -> None:
    lake = store.lake
    tombstones = lake.purge()
    store.served.table.purge(lake.forgotten.edit)
    for version in store.versions.location.children():
        buckets.scrub(store.versions.location / version, lake.forgotten)
    store.work.delete(name for name in store.work.names() if "/lists/" in name)  # of an export on Spark
    lake.reject_files.scrub(tombstones)
    lake.forgotten.record(Erased(tombstones=tombstones.commit, events=lake.snapshot().events))
