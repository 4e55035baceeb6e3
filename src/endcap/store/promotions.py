"""Which version each alias should serve: a log that is appended by create-if-absent, so it needs no lock."""

from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import BaseModel

from endcap import limits
from endcap.store.location import Location

_DEPTH = 100


class Promotion(BaseModel):
    at: datetime
    versions: list[str]
    """The one to serve, then those that rollbacks would return to."""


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
        return self._newest(alias)[1]

    def change(self, alias: str, edit: Callable[[list[str]], list[str]]) -> list[str]:
        """Append what `edit` makes of the alias's versions. If another writer gets in first, it is asked again."""
        while True:
            number, before = self._newest(alias)
            after = edit(before)[:_DEPTH]
            entry = Promotion(at=datetime.now(UTC), versions=after).model_dump_json().encode()
            if after == before or (self._location / alias).write(f"{number + 1:010}.json", entry, replace=False):
                return after

    def _newest(self, alias: str) -> tuple[int, list[str]]:
        limits.check_name("alias", alias)
        log = self._location / alias
        name = max((name for name in log.names() if name.removesuffix(".json").isdigit()), default=None)
        if name is None or (entry := log.read(name)) is None:
            return 0, []
        return int(name.removesuffix(".json")), Promotion.model_validate_json(entry).versions
