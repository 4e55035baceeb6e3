from pathlib import Path

import pytest

from tests.support import endcap


class Shop:
    """A store, and the command line to import into it."""

    def __init__(self, store):
        self.store = store

    def run(self, *arguments):
        return endcap("import", *arguments, "--data", self.store.url)

    def add(self, content, *options, name="orders.csv", kind="events"):
        """Write a file and import it. Returns the summary."""
        return self.run(kind, self.write(name, content), "--json", *options).json

    def stock(self, content, *options, name="products.csv"):
        return self.add(content, *options, name=name, kind="products")

    def refusal(self, content, *options, name="orders.csv", kind="events"):
        """The message for a file that must not import."""
        before = self.store.lake.snapshot()
        outcome = self.run(kind, self.write(name, content), *options)
        assert (outcome.code, outcome.out, self.store.lake.snapshot()) == (2, "", before)
        return outcome.err

    def write(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def events(self, *columns):
        return sorted(self.store.lake.events().select(columns).collect().rows(), key=str)

    def products(self, *columns):
        return {row[0]: row[1:] for row in self.store.lake.products().select("product_id", *columns).collect().rows()}


@pytest.fixture
def shop(store):
    return Shop(store)
