"""Model versions: folders that never change once their manifest is written."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256

from endcap import limits
from endcap.errors import Corrupt, NotFound, NotReady
from endcap.store.location import Location
from endcap.store.manifest import FORMAT, Manifest, Verdict

MANIFEST, _VERDICT = "manifest.json", "verdict.json"
_ABANDONED = timedelta(days=1)


class Versions:
    def __init__(self, location: Location) -> None:
        self.location = location

    def write(self, manifest: Manifest, fixed: dict[str, bytes]) -> Manifest:
        """The buckets are there already, and the manifest goes last, so a version is whole or absent."""
        folder = self.location / manifest.version
        for name, content in fixed.items():
            folder.write(name, content)
        checksums = {name: sha256(content).hexdigest() for name, content in fixed.items()}
        signed = manifest.model_copy(update={"checksums": checksums})
        folder.write(MANIFEST, signed.model_dump_json(indent=2).encode(), replace=False)
        return self.manifest(manifest.version)

    def find(self, version: str) -> Manifest | None:
        content = (self.location / version).read(MANIFEST) if re.fullmatch(limits.NAME, version) else None
        if content is None:
            return None
        try:
            if json.loads(content)["format"] > FORMAT:
                raise NotReady(f"version {version} was written by a newer Endcap: upgrade this one")
            return Manifest.model_validate_json(content)
        except (ValueError, KeyError) as error:
            raise Corrupt(f"the manifest of version {version} is damaged: train again") from error

    def manifest(self, version: str) -> Manifest:
        if manifest := self.find(version):
            return manifest
        raise NotFound(f"there is no model version {version!r:.80}: see `endcap models list`")

    def all(self) -> list[Manifest]:
        """Newest first, less any whose manifest is damaged."""
        found = []
        for version in self.location.children():
            with suppress(Corrupt, NotFound):
                found.append(self.manifest(version))
        return sorted(found, key=lambda manifest: manifest.created_at, reverse=True)

    def read(self, manifest: Manifest, name: str) -> bytes:
        """One of a version's files, checked against the manifest."""
        content = (self.location / manifest.version).read(name)
        if content is None or (name in manifest.checksums and sha256(content).hexdigest() != manifest.checksums[name]):
            raise Corrupt(f"{name} of version {manifest.version} is missing or damaged: train again or roll back")
        return content

    def verify(self, manifest: Manifest) -> None:
        for name in manifest.checksums:
            self.read(manifest, name)
        self.verify_buckets(manifest)

    def verify_buckets(self, manifest: Manifest) -> None:
        from endcap.store import buckets  # slow to import, and listing versions does without it

        for name in map(buckets.name, range(manifest.buckets)):
            buckets.table(self.read(manifest, name), f"{name} of version {manifest.version}")

    def record(self, version: str, verdict: Verdict) -> None:
        (self.location / version).write(_VERDICT, verdict.model_dump_json().encode())

    def verdict(self, version: str) -> Verdict | None:
        content = (self.location / version).read(_VERDICT)
        return Verdict.model_validate_json(content) if content else None

    def prune(self, keep: int, spare: Collection[str]) -> None:
        """Delete all but the newest `keep` versions and those in `spare`, and what failed jobs left long ago."""
        old = {manifest.version for manifest in self.all()[keep:]}.difference(spare)
        for version in self.location.children():
            files = (self.location / version).names()
            abandoned = files and MANIFEST not in files and max(files.values()) < datetime.now(UTC) - _ABANDONED
            if version in old or abandoned:
                self.location.delete(f"{version}/{name}" for name in (MANIFEST, *files))
