"""The experiments that have been started, and the last word on those whose lists have expired."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel

from endcap.errors import InvalidInput, NotFound, NotReady
from endcap.store.journal import Journal
from endcap.store.location import Location


class Variant(BaseModel, frozen=True):
    name: str
    alias: str
    placement: str
    """Whose filter and rules to use."""
    percent: float


class Experiment(BaseModel, frozen=True):
    name: str
    placement: str
    variants: list[Variant]
    """The control is first."""
    started_at: datetime
    state: Literal["running", "promoted", "stopped"] = "running"
    ended_at: datetime | None = None
    winner: str = ""

    def ended(self, state: str, winner: str = "") -> Self:
        ended_at = self.ended_at or datetime.now(UTC)
        return self.model_copy(update={"state": state, "ended_at": ended_at, "winner": winner or self.winner})


class _All(BaseModel):
    experiments: list[Experiment] = []


class Experiments:
    def __init__(self, location: Location) -> None:
        self._journal = Journal(location / "log", _All())
        self.results = location / "results"

    def all(self) -> list[Experiment]:
        """Newest first."""
        return self._journal.read().experiments

    def get(self, name: str) -> Experiment:
        return _named(self.all(), name)

    def in_effect(self) -> dict[str, Experiment]:
        """For each placement, the one that is running, or else the one that is promoted."""
        acting = (each for each in self.all() if each.state != "stopped")
        return {each.placement: each for each in sorted(acting, key=lambda each: each.state == "running")}

    def start(self, new: Experiment) -> Experiment:
        def added(before: list[Experiment]) -> list[Experiment]:
            if any(each.name == new.name for each in before):
                raise InvalidInput(f"there has already been an experiment called {new.name}: choose another name")
            _require_idle(before, new)
            return [new, *before]

        return self._change(new.name, added)

    def stop(self, name: str) -> Experiment:
        return self._change(name, lambda before: [e.ended("stopped") if e.name == name else e for e in before])

    def promote(self, name: str, variant: str) -> Experiment:
        """It takes the place of any other that is promoted on the placement."""

        def promoted(before: list[Experiment]) -> list[Experiment]:
            chosen = _named(before, name)
            if variant not in (names := [each.name for each in chosen.variants]):
                raise NotFound(f"{name} has no variant {variant!r:.80}, only: {', '.join(names)}")
            _require_idle(before, chosen)
            cleared = (each.ended("stopped") if each.placement == chosen.placement else each for each in before)
            return [each.ended("promoted", variant) if each.name == name else each for each in cleared]

        return self._change(name, promoted)

    def _change(self, name: str, edit: Callable[[list[Experiment]], list[Experiment]]) -> Experiment:
        return _named(self._journal.change(lambda before: _All(experiments=edit(before.experiments))).experiments, name)


def _named(experiments: list[Experiment], name: str) -> Experiment:
    if found := next((each for each in experiments if each.name == name), None):
        return found
    raise NotFound(f"there is no experiment {name!r:.80}: see `endcap experiments list`")


def _require_idle(experiments: list[Experiment], wanted: Experiment) -> None:
    for each in experiments:
        if each.state == "running" and each.placement == wanted.placement and each.name != wanted.name:
            raise NotReady(f"{each.name} is running on {each.placement}: stop it first")
