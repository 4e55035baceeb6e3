"""What to train."""

from typing import Any

from pydantic import BaseModel

from endcap import defaults


class Recipe(BaseModel, frozen=True):
    model: str = defaults.MODEL
    settings: dict[str, Any] = {}
    """These are fixed. Tuning chooses the rest."""
    tune: bool = True
    trials: int = defaults.TRIALS
    weights: dict[str, float] = defaults.WEIGHTS
