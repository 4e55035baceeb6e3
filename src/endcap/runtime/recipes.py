"""A request to train, completed from the settings."""

from google.protobuf.json_format import MessageToDict

from endcap import defaults
from endcap.errors import InvalidInput
from endcap.runtime.settings import Settings
from endcap.training.recipe import Recipe
from endcap.v1 import model_pb2


def recipe_of(request: model_pb2.Recipe, settings: Settings) -> Recipe:
    try:
        fixed = MessageToDict(request.settings)
    except ValueError:
        raise InvalidInput("recipe.settings holds a number that is not finite") from None
    model = request.model or defaults.MODEL
    return Recipe(
        model=model, settings=fixed, tune=not request.no_tune, trials=settings.trials, weights=settings.weights
    )
