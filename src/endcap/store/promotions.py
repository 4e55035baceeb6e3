"""Which version each alias should serve, and whether a rollback holds it there."""

from collections.abc import Callable
from datetime import datetime
from typing import Self

from pydantic import BaseModel

from endcap import limits
from endcap.store.journal import Journal
from endcap.store.location import Location

_DEPTH = 100


class Promotion(BaseModel, frozen=True):
    versions: list[str] = []
    """The one to serve, then those that rollbacks would return to."""
    held_since: datetime | None = None
    """When it was rolled back, unless it has been released."""

    @property
    def current(self) -> str | None:
        return next(iter(self.versions), None)

    def to(self, version: str) -> Self:
        return type(self)(versions=[version, *(other for other in self.versions if other != version)][:_DEPTH])


class Promotions:
    def __init__(self, location: Location) -> None:
        self._location = location

    def aliases(self) -> dict[str, list[str]]:
        """`versions` of each alias that has any."""
        return {alias: versions for alias in self._location.children() if (versions := self.versions(alias))}

    def current(self) -> dict[str, str]:
        """The version that each alias should serve."""
        return {alias: versions[0] for alias, versions in self.aliases().items()}

    def versions(self, alias: str) -> list[str]:
        return self.of(alias).versions

    def of(self, alias: str) -> Promotion:
        return self._journal(alias).read()

    def change(self, alias: str, edit: Callable[[Promotion], Promotion]) -> Promotion:
        return self._journal(alias).change(edit)

    def _journal(self, alias: str) -> Journal[Promotion]:
        limits.check_name("alias", alias)
        return Journal(self._location / alias, Promotion())
