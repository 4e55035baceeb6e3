"""Experiments in a store, with the same methods and messages as the client has for those of a service."""

from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import Message
from pydantic import BaseModel

from endcap.runtime.settings import Settings
from endcap.store.experiments import Experiment, Variant
from endcap.store.store import Store
from endcap.v1 import experiment_pb2 as pb

Sent = TypeVar("Sent", bound=Message)


class Experimenter:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings

    def start_experiment(self, name: str, variants: Iterable[pb.Variant], placement: str = "") -> pb.Experiment:
        from endcap.online import splits

        asked = [Variant(name=v.name, alias=v.alias, placement=v.placement, percent=v.percent) for v in variants]
        return sent(splits.start(self._store, self._settings.placements, name, placement, asked))

    def experiments(self) -> list[pb.Experiment]:
        return [sent(each) for each in self._store.experiments.all()]

    def experiment(self, name: str) -> tuple[pb.Experiment, pb.ExperimentResults]:
        from endcap.online import results  # slow to import, and the other methods do without it

        experiment = self._store.experiments.get(name)
        return sent(experiment), _filled(pb.ExperimentResults(), results.of(self._store, experiment))

    def stop_experiment(self, name: str) -> pb.Experiment:
        return sent(self._store.experiments.stop(name))

    def promote_variant(self, name: str, variant: str) -> pb.Experiment:
        return sent(self._store.experiments.promote(name, variant))


def sent(experiment: Experiment) -> pb.Experiment:
    return _filled(pb.Experiment(), experiment)


def received(messages: Iterable[pb.Experiment]) -> dict[str, Experiment]:
    """By placement."""
    return {m.placement: Experiment(**MessageToDict(m, preserving_proto_field_name=True)) for m in messages}


def _filled(message: Sent, model: BaseModel) -> Sent:
    return ParseDict(model.model_dump(mode="json"), message)
