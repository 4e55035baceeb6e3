"""Endcap: a self-hosted recommender for shops and publishers.

`fit` trains on a frame, with no server. `Client` calls a running deployment.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from endcap.cli.forgetting import forget
    from endcap.client import Client
    from endcap.errors import EndcapError
    from endcap.notebook import Recommender, augment, evaluate, fit
    from endcap.v1.experiment_pb2 import Variant
    from endcap.v1.ingest_pb2 import Event, Product
    from endcap.v1.model_pb2 import Recipe

__all__ = [
    "Client",
    "EndcapError",
    "Event",
    "Product",
    "Recipe",
    "Recommender",
    "Variant",
    "augment",
    "evaluate",
    "fit",
    "forget",
]
_HOMES = {
    "Client": "client",
    "EndcapError": "errors",
    "Event": "v1.ingest_pb2",
    "Product": "v1.ingest_pb2",
    "Recipe": "v1.model_pb2",
    "Recommender": "notebook",
    "Variant": "v1.experiment_pb2",
    "augment": "notebook",
    "evaluate": "notebook",
    "fit": "notebook",
    "forget": "cli.forgetting",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a client does not wait for the numeric libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'endcap' has no attribute {name!r}")
    return getattr(import_module(f"endcap.{_HOMES[name]}"), name)
