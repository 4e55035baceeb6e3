"""A request to train, completed from the settings."""

from datetime import UTC

from google.protobuf.json_format import MessageToDict

from endcap import defaults
from endcap.data.prefilter import Prefilter
from endcap.errors import InvalidInput
from endcap.runtime.settings import Settings
from endcap.training.recipe import Recipe
from endcap.v1 import model_pb2


def recipe_of(request: model_pb2.Recipe, settings: Settings) -> Recipe:
    try:
        fixed = MessageToDict(request.settings)
        since = request.since.ToDatetime(UTC) if request.HasField("since") else None
    except ValueError as error:
        raise InvalidInput(f"recipe: {error}") from None
    return Recipe(
        model=request.model or defaults.MODEL,
        settings=fixed,
        tune=not request.no_tune,
        retune=request.retune,
        trials=settings.trials,
        prefilter=Prefilter(since=since, min_customers=request.min_customers or 1),
        weights=settings.weights,
    )
