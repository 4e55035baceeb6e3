"""What to train, and how to choose and judge its settings."""

import json
from hashlib import sha256
from typing import Annotated, Any

from pydantic import BaseModel, Field

from endcap import defaults, limits
from endcap.data.holdout import Holdout
from endcap.data.prefilter import Prefilter


class Recipe(BaseModel, frozen=True, extra="forbid"):
    model: str = defaults.MODEL
    settings: dict[str, Any] = {}
    """These are fixed. Tuning chooses the rest."""
    tune: bool = True
    retune: bool = False
    """Search even if the live version has tuned settings for this recipe."""
    trials: int = Field(defaults.TRIALS, ge=1)
    seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The adaptive search starts no trial once its trials have taken this long."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Every combination of these is tried, in place of the adaptive search."""
    metric: str = defaults.METRIC
    """What the search makes as high as it can."""
    k: int = Field(defaults.LIST_LENGTH, ge=1, le=limits.LIST_LENGTH)
    holdout: Holdout = Holdout()
    prefilter: Prefilter = Prefilter()
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = defaults.WEIGHTS

    @property
    def question(self) -> str:
        """The same for recipes that would search alike."""
        described = json.dumps(self.model_dump(mode="json", exclude={"retune"}), sort_keys=True)
        return sha256(described.encode()).hexdigest()[:24]
