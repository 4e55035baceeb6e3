"""Set up an experiment's variants, and deal customers out to them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from math import isclose

from xxhash import xxh3_64_intdigest

from endcap import defaults, limits
from endcap.errors import InvalidInput
from endcap.ranking.placements import Placement, named
from endcap.store.experiments import Experiment, Variant
from endcap.store.store import Store

CONTROL = "control"
_LEAST_PERCENT = 0.1


def start(
    store: Store, placements: Mapping[str, Placement], name: str, placement: str, asked: Sequence[Variant]
) -> Experiment:
    """What a variant leaves empty is as the placement is served now, and a control is added if there is none."""
    limits.check_name("an experiment's name", name)
    placement = placement or defaults.PLACEMENT
    kind = named(placement, placements).kind
    usual = Variant(name=CONTROL, alias=placements[placement].alias, placement=placement, percent=0)
    if (earlier := store.experiments.in_effect().get(placement)) and earlier.winner:
        usual = variant_for(earlier, "")
    variants = sorted(asked, key=lambda each: each.name != CONTROL)
    if not variants or variants[0].name != CONTROL:
        variants.insert(0, Variant(name=CONTROL, alias="", placement="", percent=0))
    if not 2 <= len({each.name for each in variants}) == len(variants) <= limits.VARIANTS:
        raise InvalidInput(f"give from 1 to {limits.VARIANTS - 1} variants beside the control, each with its own name")
    complete = []
    for each, percent in zip(variants, _percents([each.percent for each in variants]), strict=True):
        limits.check_name("a variant's name", each.name)
        rules = named(each.placement or usual.placement, placements)
        if rules.kind != kind:
            raise InvalidInput(f"{each.placement} is of the kind {rules.kind}, and cannot stand in for {placement}")
        store.promoted(alias := each.alias or (rules.alias if each.placement else usual.alias))
        complete.append(
            Variant(name=each.name, alias=alias, placement=each.placement or usual.placement, percent=percent)
        )
    return store.experiments.start(
        Experiment(name=name, placement=placement, variants=complete, started_at=datetime.now(UTC))
    )


def variant_for(experiment: Experiment, person: str) -> Variant:
    """The same for a person on every router, and unrelated from one experiment to the next. Nobody gets the control."""
    if experiment.winner:
        return next(each for each in experiment.variants if each.name == experiment.winner)
    point = 100 * xxh3_64_intdigest(f"{experiment.name} {person}".encode()) / 2**64 if person else 0
    for variant in experiment.variants:
        if (point := point - variant.percent) < 0:
            break
    return variant


def _percents(given: list[float]) -> list[float]:
    """Those that are zero share the rest evenly."""
    rest = round(100 - sum(given), 9) / max(1, given.count(0))
    percents = [percent or rest for percent in given]
    if not (all(percent >= _LEAST_PERCENT for percent in percents) and isclose(sum(percents), 100)):
        raise InvalidInput(
            f"the percents must add up to 100, with at least {_LEAST_PERCENT} for each variant and the control"
        )
    return percents
