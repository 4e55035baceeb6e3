"""The results of finished steps, kept in the store so that a job that runs again picks up where it was."""

import json
from collections import UserDict
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from endcap.store.manifest import Snapshot
from endcap.store.store import Store
from endcap.training.recipe import Recipe


class Memory(UserDict[str, Any]):
    """Shared by every job with the same recipe, data, release and engine, since those have the same results."""

    def __init__(self, store: Store, recipe: Recipe, snapshot: Snapshot, engine: str) -> None:
        super().__init__()
        identity = json.dumps(
            [recipe.model_dump(mode="json"), snapshot.model_dump(), version("endcap"), engine], sort_keys=True
        )
        self._folder = store.work / sha256(identity.encode()).hexdigest()[:24]
        for name in self._folder.names():
            if name.endswith(".json") and (content := self._folder.read(name)):
                self.data[name.removesuffix(".json")] = json.loads(content)

    def __setitem__(self, name: str, value: Any) -> None:
        self._folder.write(f"{name}.json", json.dumps(value).encode())
        self.data[name] = value
