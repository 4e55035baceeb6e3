"""What the store remembers of each source that it has imported from."""

from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from endcap.store.location import Location

_IMPORTS_KEPT = 1_000


class Source(BaseModel, frozen=True):
    name: str
    columns: dict[str, str] = {}
    guests: tuple[str, ...] = ()
    watermark: dict[str, Any] | None = None
    imports: tuple[str, ...] = ()


class Sources:
    """Written after the lake, so a crash between the two only makes the next import read more."""

    def __init__(self, location: Location) -> None:
        self._location = location

    def recall(self, identity: str) -> Source | None:
        content = self._location.read(_file(identity))
        return None if content is None else Source.model_validate_json(content)

    def remember(self, identity: str, source: Source) -> None:
        self._write(_file(identity), source.model_copy(update={"imports": source.imports[-_IMPORTS_KEPT:]}))

    def names(self) -> dict[str, str]:
        """The source of each import."""
        return {import_id: source.name for source in self._all().values() for import_id in source.imports}

    def forget(self, import_id: str) -> None:
        """Drop the options that an import may have been mistaken in, and every watermark that relied on its rows."""
        for file, source in self._all().items():
            if import_id in source.imports:
                self._write(file, Source(name=source.name, imports=source.imports))
            elif source.watermark:
                self._write(file, source.model_copy(update={"watermark": None}))

    def _all(self) -> dict[str, Source]:
        contents = {file: self._location.read(file) for file in self._location.names() if file.endswith(".json")}
        return {file: Source.model_validate_json(content) for file, content in contents.items() if content}

    def _write(self, file: str, source: Source) -> None:
        self._location.write(file, source.model_dump_json(indent=2).encode())


def _file(identity: str) -> str:
    return f"{xxh3_128_hexdigest(identity.encode(errors='surrogateescape'))}.json"
