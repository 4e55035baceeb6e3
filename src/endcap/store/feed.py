"""Follow the lake on behalf of one version, and number what changes."""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from endcap.data.ids import Ids
from endcap.freshness import counting, window
from endcap.freshness.basis import Basis
from endcap.freshness.changes import Changes, Counts, Learned, Paired, Relinking
from endcap.freshness.learning import Learner
from endcap.freshness.past import Past
from endcap.freshness.roster import Roster
from endcap.freshness.window import Window
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.store import layout
from endcap.store.manifest import Manifest, Snapshot
from endcap.store.store import Store

_NEWCOMERS = "newcomers.parquet"
_TEXTS = ("title", "description")


@dataclass(frozen=True)
class _State:
    roster: Roster
    window: Window
    counts: Counts | None = None
    learned: Learned = field(default_factory=Learned.nothing)
    paired: dict[str, Relinking] = field(default_factory=dict)
    revision: int = 0
    changed: dict[str, int] = field(default_factory=dict)
    """The revision in which each part last changed."""


class Feed:
    """One thread may `read`, `hear` and `count`, another may `learn`, and any may ask for `changes`.

    With `recording`, it stores the newcomers' order, so that their indexes mean the same after a restart.
    """

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        trained: Model,
        basis: Basis,
        customers: Callable[[int], tuple[Ids, Customers]],
        *,
        recording: bool = False,
    ) -> None:
        self._lake, self._folder, self._manifest = store.lake, store.versions.location / manifest.version, manifest
        self._trained, self._basis, self._recording = trained, basis, recording
        self._past = Past(manifest.buckets, customers)
        self._learner = Learner(trained, basis, self._past)
        self._epoch, self._lock = secrets.token_hex(4), threading.Lock()
        roster = self._as_recorded(Roster.of(trained.head.encoding.products, manifest.launched))
        self._state = _State(roster.stamped(0), Window())
        self._read: Snapshot | None = None
        self._counted: Window | None = None
        self._taught = self._paired = self._state
        self.read(self._lake.snapshot())
        self.count()

    @property
    def revision(self) -> str:
        return f"{self._epoch}-{self._state.revision}"

    def read(self, snapshot: Snapshot) -> None:
        """Take in what the lake has gained. If it has lost rows, as when an import is undone, read it afresh."""
        if (read := self._read) and snapshot.events <= read.events and snapshot.products <= read.products:
            return
        if afresh := read is None or self._lake.rewritten(read):
            self._past.drop()
        since = read if read and not afresh else Snapshot(events=self._manifest.snapshot.events, products=0)
        if afresh or snapshot.products > since.products:
            rows = self._products(self._lake.changed_products(since.products, snapshot.products))
            roster = self._state.roster.cleared() if afresh else self._state.roster
            self._enrol(self._admitting(roster, rows.sort("first_commit", "product_id")["product_id"]).updated(rows))
        if afresh or snapshot.events > since.events:
            self._take(self._lake.arrivals(since.events, snapshot.events), Window() if afresh else self._state.window)
        self._read = snapshot

    def hear(self, events: pl.DataFrame, seconds: float) -> None:
        """Count events that are on their way to the lake. One that is not there within `seconds` was a repeat."""
        self._take(
            events.lazy().with_columns(import_id=pl.lit(None, pl.String)), self._state.window, time.time() + seconds
        )

    def count(self) -> None:
        state = self._state
        if (current := state.window.unexpired(time.time())) is not self._counted:
            counts = counting.counts(self._trained, self._basis, current, len(state.roster.ids))
            self._change("counts", window=current, counts=counts)
            self._counted = current

    @property
    def unlearned(self) -> tuple[bool, bool]:
        """Whether new products have changed since `learn` last began, and events since it last began with `pairs`."""
        state = self._state
        return state.roster.new is not self._taught.roster.new, state.counts is not self._paired.counts

    def learn(self, *, pairs: bool = True) -> None:
        state = self._state
        assert state.counts
        self._change("learned", learned=self._learner.learned(state.roster, state.window, state.counts))
        self._taught = state
        if pairs:
            self._change("paired", paired=self._learner.paired(state.roster, state.window, state.counts))
            self._paired = state

    def changes(self, since: str = "", *, pairs: bool = True) -> Changes:
        """What a holder of that revision lacks. One that this feed did not give out gets everything."""
        state, (epoch, _, number) = self._state, since.partition("-")
        held = int(number) if epoch == self._epoch and number.isdecimal() else -1
        parts: dict[str, Any] = {"counts": state.counts, "learned": state.learned, "newcomers": state.roster.named}
        lacking = {name: part for name, part in parts.items() if state.changed.get(name, 0) > held}
        rows = state.roster.rows.filter(pl.col("revision") > held).drop("revision")
        paired = Paired(state.changed.get("paired", 0), state.paired)
        lacking |= {"rows": rows if len(rows) else None, "paired": paired if pairs else None}
        return Changes(f"{self._epoch}-{state.revision}", held < 0, paired.number, **lacking)

    def _products(self, changed: pl.LazyFrame) -> pl.DataFrame:
        """Text is most of a catalogue, and only that of new products is needed."""
        rows, texts = changed.drop(_TEXTS).collect(), changed.select("product_id", *_TEXTS)
        new = rows.filter(pl.col("first_commit") > self._manifest.launched)["product_id"]
        texts = texts.filter(pl.col("product_id").is_in(new.implode())) if len(new) else texts.clear()
        return rows.join(texts.collect(), on="product_id", how="left")

    def _take(self, events: pl.LazyFrame, onto: Window, expires: float = math.inf) -> None:
        rows, head = window.timely(events, self._basis.now), self._trained.head
        # Anyone can send an event, so those that name unknown products must leave room for the catalogue's.
        self._enrol(self._admitting(self._state.roster, rows["product_id"].unique().sort(), share=0.5))
        encoding = replace(head.encoding, products=self._state.roster.ids)
        joined = onto.joined(rows, encoding, self._past, head.clusters, expires)
        with self._lock:
            self._state = replace(self._state, window=joined)

    def _admitting(self, roster: Roster, names: pl.Series, share: float = 1) -> Roster:
        """During a rolling update, another parameter server may have numbered them first."""
        return roster if roster.admitting(names, share) is roster else self._as_recorded(roster).admitting(names, share)

    def _as_recorded(self, roster: Roster) -> Roster:
        record = self._folder.read(_NEWCOMERS)
        return roster.following(pl.read_parquet(record)) if record else roster

    def _enrol(self, roster: Roster) -> None:
        if roster is (before := self._state.roster):
            return
        if self._recording and len(roster.ids) > len(before.ids):
            self._folder.write(_NEWCOMERS, layout.parquet(roster.record))
        self._change("rows" if roster.named.equals(before.named) else "newcomers", roster=roster)

    def _change(self, part: str, **fields: Any) -> None:
        with self._lock:
            state, revision = replace(self._state, **fields), self._state.revision + 1
            roster = state.roster.stamped(revision)
            self._state = replace(state, roster=roster, revision=revision, changed=state.changed | {part: revision})
