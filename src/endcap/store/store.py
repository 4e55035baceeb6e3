"""Everything that one tenant keeps."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from endcap import defaults, limits
from endcap.errors import Corrupt, NotFound, NotReady
from endcap.store.experiments import Experiments
from endcap.store.location import Location
from endcap.store.manifest import Manifest
from endcap.store.promotions import Promotion, Promotions
from endcap.store.runs import Runs
from endcap.store.served import Served
from endcap.store.versions import Versions

if TYPE_CHECKING:
    from endcap.store.lake import Lake

_HELD = "held-versions"
_WORK_LIFETIME = timedelta(days=7)


class Store:
    def __init__(self, url: str, tenant: str = defaults.TENANT) -> None:
        limits.check_name("tenant", tenant)
        self.url, self.tenant = url, tenant
        self._root = Location(url) / tenant
        self.versions = Versions(self._root / "models")
        self.promotions = Promotions(self._root / "promotions")
        self.runs = Runs(self._root / "runs")
        self.served = Served(self._root / "served")
        self.experiments = Experiments(self._root / "experiments")
        self.notes = self._root / "notes"
        """What running services leave for commands to read."""
        self.work = self._root / "work"
        """The results of finished training steps."""

    @property
    def poll_seconds(self) -> float:
        """How often services look for changes. S3 charges for each request."""
        return 0.25 if self._root.folder else 2.0

    @cached_property
    def lake(self) -> Lake:
        from endcap.store.lake import Lake  # Polars and deltalake are slow to import

        return Lake(self._root / "lake")

    def promoted(self, alias: str) -> Manifest:
        if versions := self.promotions.versions(alias):
            return self.versions.manifest(versions[0])
        if others := self.promotions.aliases():
            raise NotFound(f"no model is published as {alias!r}, only as: {', '.join(others)}")
        raise NotReady(f"no model is published in {self.url}: run `endcap train` first")

    def live(self, alias: str) -> Manifest | None:
        """`promoted`, or None if there is none or it is damaged."""
        with suppress(Corrupt, NotFound, NotReady):
            return self.promoted(alias)
        return None

    def promote(self, version: str, alias: str) -> None:
        """By hand, which also releases a hold."""
        self.versions.verify(self.versions.manifest(version))
        self.promotions.change(alias, lambda before: before.to(version))

    def roll_back(self, alias: str) -> str:
        """Return to the version before, hold the alias there, and name it."""
        stored = {manifest.version for manifest in self.versions.all()}

        def earlier(before: Promotion) -> Promotion:
            if kept := [version for version in before.versions[1:] if version in stored]:
                self.versions.verify(self.versions.manifest(kept[0]))
                return Promotion(versions=kept, held_since=datetime.now(UTC))
            raise NotReady(f"{alias!r} has no earlier version to return to: see `endcap models list`")

        return self.promotions.change(alias, earlier).versions[0]

    def release(self, alias: str) -> str:
        """Let retraining replace the alias's version again, and name it."""
        version = self.promoted(alias).version
        self.promotions.change(alias, lambda before: Promotion(versions=before.versions))
        return version

    def spare(self, versions: Collection[str]) -> None:
        """Record the versions that are being served, so that no process prunes them."""
        held = " ".join(sorted(set(versions).difference(self.promotions.current().values()))).encode()
        if held != (self._root.read(_HELD) or b""):
            self._root.write(_HELD, held)

    def prune(self, keep: int) -> None:
        """Keep the newest versions, those that are spared, and each alias's current and previous one."""
        promoted = {version for versions in self.promotions.aliases().values() for version in versions[:2]}
        self.versions.prune(keep, promoted.union((self._root.read(_HELD) or b"").decode().split()))
        stale = datetime.now(UTC) - _WORK_LIFETIME
        self.work.delete(name for name, written in self.work.names().items() if written < stale)
