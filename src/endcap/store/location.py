"""A tenant's part of the store, which is a directory or an S3 prefix."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from endcap.errors import InvalidInput, Unavailable


@dataclass(frozen=True)
class Location:
    """Objects under a root. Reading never creates anything, and a write is durable once it returns."""

    url: str

    def __post_init__(self) -> None:
        if "://" in self.url and not self.url.startswith("s3://"):
            raise InvalidInput(f"the store must be a directory or an s3:// URL, not {self.url}")
        if self.folder and set("[]|") & set(str(self.folder)):  # deltalake panics on these
            raise InvalidInput(f"the store's path cannot contain [, ] or |: {self.folder}")
        if self.folder and self.folder.is_file():
            raise InvalidInput(f"the store must be a directory, and {self.folder} is a file")

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def folder(self) -> Path | None:
        """The directory, unless this is on S3."""
        return None if self.url.startswith("s3://") else Path(self.url).expanduser().absolute()

    def read(self, name: str) -> bytes | None:
        with self.reachable(), suppress(FileNotFoundError):
            return None if self._absent else bytes(self._objects.get(name).bytes())
        return None

    def write(self, name: str, content: bytes, *, replace: bool = True) -> bool:
        """Write an object atomically. Without `replace`, return False if it is already there."""
        with self.reachable():
            try:
                self._objects.put(name, content, mode="overwrite" if replace else "create")
            except AlreadyExistsError:
                return False
            if self.folder:
                path = self.folder / name
                sync([path, *path.parents[: name.count("/") + 2]])
        return True

    def names(self) -> dict[str, datetime]:
        """Every object, and when it was written."""
        with self.reachable():
            listed = [] if self._absent else self._objects.list().collect()
        return {entry["path"]: entry["last_modified"] for entry in listed}

    def children(self) -> list[str]:
        """The folders directly below."""
        with self.reachable():
            return [] if self._absent else sorted(self._objects.list_with_delimiter()["common_prefixes"])

    def delete(self, names: Iterable[str]) -> None:
        with self.reachable():
            for name in names:
                with suppress(FileNotFoundError):
                    self._objects.delete(name)

    @contextmanager
    def reachable(self, *failures: type[Exception]) -> Iterator[None]:
        """Report a failure of the disk or of S3 as one that is worth retrying."""
        expected: tuple[type[Exception], ...] = (BaseError, OSError, *failures)
        try:
            yield
        except expected as error:
            cause = re.sub(r" in [\d.]+\w?s\b", "", str(error).split("\n")[0])  # so that a repeat is logged once
            raise Unavailable(f"cannot use the store at {self.url}: {cause}") from error

    @property
    def _absent(self) -> bool:
        return self.folder is not None and not self.folder.exists()

    @cached_property
    def _objects(self) -> LocalStore | S3Store:
        if self.folder:
            return LocalStore(self.folder, mkdir=True, automatic_cleanup=True)
        return S3Store.from_url(self.url)


def sync(paths: Iterable[Path]) -> None:
    """Flush files and directories to disk. Neither obstore nor deltalake does so on a local file system."""
    for path in paths:
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
