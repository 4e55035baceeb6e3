"""In words, the filters and rules that touch a product."""

from collections.abc import Iterator

from endcap.ranking.customers import Customers
from endcap.ranking.placing import Ask, Page, Plan
from endcap.ranking.rules import Rules, matching


def exclusions(customer: Customers, plan: Plan, ask: Ask, product: int) -> Iterator[str]:
    """The plan's own customer will not do, since for some placements that is only the current products."""
    head = customer.head
    filters = {"the placement's filter": ask.placement.filter, "the request's filter": ask.filter}
    by_default = not any(each.availability for each in filters.values() if each)
    named = plan.own is None or product in plan.own.scores.products
    causes = {
        "it is hidden": head.catalogue.hidden[product],
        "it is unavailable": by_default and not head.catalogue.available[product],
        "the customer has it": ask.placement.excludes_owned and product in customer.histories.owned.columns,
        "it is a current product": product in ask.current,
        "an earlier page has it": product in ask.shown,
        f"it is not among the customer's products for {ask.placement.kind}": not named,
        **{f"it fails {name}": each and not matching(head, each)[product] for name, each in filters.items()},
    }
    return (f"left out: {cause}" for cause, holds in causes.items() if holds)


def rules(plan: Plan, ask: Ask, product: int, page: Page) -> Iterator[str]:
    head, placement = plan.customer.head, ask.placement
    applied = Rules(head, placement)
    if product in applied.pins:
        yield f"pinned at position {applied.pins[product]}"
    for number, boost in enumerate(placement.boost):
        if matching(head, boost)[product]:
            yield f"boost[{number}] divides its position by {boost.by:g}"
    for number, bury in enumerate(placement.bury):
        if matching(head, bury)[product]:
            yield f"bury[{number}] puts it last"
    earlier = page.products[: page.products.index(product)] if product in page.products else page.products
    for name, codes, cap in applied.caps():
        if cap and codes[product] and (codes[earlier] == codes[product]).sum() >= cap:
            yield f"{name} holds it back: the list has {cap} like it already"
