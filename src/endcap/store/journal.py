"""A document that several processes change: a log that is appended by create-if-absent, so it needs no lock."""

from collections.abc import Callable
from typing import Generic, TypeVar

from pydantic import BaseModel

from endcap.store.location import Location

Entry = TypeVar("Entry", bound=BaseModel)


class Journal(Generic[Entry]):
    def __init__(self, location: Location, blank: Entry) -> None:
        self._location, self._blank = location, blank

    def read(self) -> Entry:
        return self._newest()[1]

    def change(self, edit: Callable[[Entry], Entry]) -> Entry:
        """Append what `edit` makes of the newest entry. If another writer gets in first, it is asked again."""
        while True:
            number, before = self._newest()
            after = edit(before)
            content = after.model_dump_json().encode()
            if after == before or self._location.write(f"{number + 1:010}.json", content, replace=False):
                return after

    def _newest(self) -> tuple[int, Entry]:
        name = max((name for name in self._location.names() if name.removesuffix(".json").isdigit()), default=None)
        if name is None or (content := self._location.read(name)) is None:
            return 0, self._blank
        return int(name.removesuffix(".json")), self._blank.model_validate_json(content)
