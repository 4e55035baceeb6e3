"""What is recorded about a model version."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from endcap.evaluation.results import Evaluation, Rival

FORMAT = 1


class Snapshot(BaseModel, frozen=True):
    """The lake at one moment: a commit of each table."""

    events: int
    products: int


class Tuning(BaseModel, frozen=True):
    """The search that found a version's settings."""

    version: str
    """The version for which it ran."""
    events: int
    """The size of the lake then."""
    question: str
    """A digest of the recipe. The settings answer no other."""


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    version: str
    created_at: datetime
    model: str
    settings: dict[str, Any]
    snapshot: Snapshot
    launched: int
    """The catalogue's commit when the first model was trained. Products that entered after it count as new."""
    events: int
    customers: int
    products: int
    evaluation: Evaluation | None
    rival: Rival | None = None
    """The recipe that was live, unless it was the same."""
    tuning: Tuning | None = None
    recipe: dict[str, Any] = {}
    """As it was asked for, before any tuning."""
    buckets: int
    checksums: dict[str, str] = {}
    """The SHA-256 of every file but the buckets."""


class Verdict(BaseModel, frozen=True):
    """Whether a version may go live, and why."""

    passed: bool
    reason: str
