"""Give each request the model and rules of its customer's variant."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from endcap.online import splits
from endcap.ranking.placements import Placement
from endcap.runtime.asks import Request
from endcap.store.experiments import Experiment
from endcap.v1.recommender_pb2 import RecommendRequest


@dataclass(frozen=True)
class Splitter:
    placements: Mapping[str, Placement]
    experiments: Mapping[str, Experiment] = field(default_factory=dict)
    """The one in effect on each placement."""
    aliases: Container[str] = ()
    """Those that can be served. It may grow."""

    def request(self, message: RecommendRequest) -> Request:
        """One that names an alias gets it, and is in no experiment."""
        request = Request.of(message, self.placements)
        if message.alias or not (experiment := self.experiments.get(request.name)):
            return request
        variant = splits.variant_for(experiment, person := message.customer_id or message.visitor_id)
        rules = self.placements.get(variant.placement)
        if variant.alias not in self.aliases or not rules or rules.kind != request.placement.kind:
            return request  # it goes uncounted, which shows as a skewed split if it lasts
        counted = (experiment.name, variant.name) if person and experiment.state == "running" else None
        return replace(request, placement=rules, alias=variant.alias, variant=counted)
