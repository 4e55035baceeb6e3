"""`endcap recommend` and `endcap score`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Data, Json, ServedAlias, Server, assigned, connect, open_store
from endcap.errors import InvalidInput

if TYPE_CHECKING:
    from endcap.runtime.router_calls import Fields, RouterCalls
    from endcap.v1.recommender_pb2 import ExplainResponse, RecommendResponse

Many = list[str] | None


def recommend(
    customer: Annotated[str, Option(metavar="ID", help="Someone unknown, or nobody, gets what trends.")] = "",
    visitor: Annotated[str, Option(metavar="ID", help="An anonymous visitor.")] = "",
    product: Annotated[Many, Option(metavar="ID", help="A current product: on the page, or in the basket.")] = None,
    placement: Annotated[
        Many, Option(metavar="NAME", help="Repeat it for a page.", show_default=defaults.PLACEMENT)
    ] = None,
    narrowing: Annotated[
        Many, Option("--filter", metavar="KEY=VALUE", help="Such as brands=Acme or max_price=20.")
    ] = None,
    context: Annotated[Many, Option(metavar="KEY=VALUE", help="What is known of the request.")] = None,
    n: Annotated[int | None, Option("-n", help="How many products in a list.", show_default="10")] = None,
    page_token: Annotated[str, Option(metavar="TOKEN", help="The next_page_token that --json gave.")] = "",
    rerank: Annotated[Many, Option(metavar="ID", help="Order only these products.")] = None,
    explain: Annotated[str, Option(metavar="ID", help="Say why this product is or is not in the list.")] = "",
    alias: ServedAlias = "",
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show a placement's list."""
    placements = placement or [""]
    if (len(placements) > 1) + bool(rerank) + bool(explain) > 1:
        raise InvalidInput("give only one of --rerank, --explain and a second --placement")
    fields: Fields = {
        "customer_id": customer,
        "visitor_id": visitor,
        "product_ids": product or [],
        "filter": _filter(narrowing),
        "context": assigned(context, "--context", "device=phone"),
        "page_token": page_token,
        "alias": alias,
        "placement": placements[0],
    }
    if n is not None:
        fields["n"] = n
    router = _router(server, data)
    if explain:
        explained = router.explain(explain, **fields)
        output.emit(output.fields(explained)) if as_json else _show_explanation(explained)
        return
    lists = [router.rerank(rerank, **fields)] if rerank else router.page(*placements, **fields)
    if as_json:
        output.emit({"lists": list(map(output.fields, lists))} if len(lists) > 1 else output.fields(lists[0]))
        return
    for each in lists:
        _show(each)


def score(
    customer: Annotated[list[str], Option(metavar="ID", help="Repeat it for more.")],
    product: Annotated[list[str], Option(metavar="ID", help="Repeat it for more.")],
    alias: ServedAlias = "",
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show the model's score of each product for each customer."""
    response = _router(server, data).score(((who, what) for who in customer for what in product), alias)
    rows = ((p.customer_id, p.product_id, p.score if p.HasField("score") else "unknown") for p in response.pairs)
    output.emit(output.fields(response)) if as_json else output.table(["customer", "product", "score"], rows)


def _router(server: str | None, data: str | None) -> RouterCalls:
    if server:
        return connect(server, data)
    store, settings = open_store(data)
    from endcap.runtime.offline import Offline

    return Offline(store, settings.placements)


def _filter(assignments: Many) -> dict[str, Any]:
    """A key that is given again adds to its list."""
    fields: dict[str, Any] = {}
    for assignment in assignments or ():
        ((name, value),) = assigned([assignment], "--filter", "brands=Acme").items()
        if name.endswith("_price"):
            try:
                fields[name] = float(value)
            except ValueError:
                raise InvalidInput(f"--filter {name} takes a number such as 12.5, not {value!r}") from None
        else:
            fields[name] = value if name == "availability" else [*fields.get(name, ()), value]
    return fields


def _show(response: RecommendResponse) -> None:
    from endcap.v1.recommender_pb2 import LEVEL_FULL

    rows = [(rank, each.product_id, each.score, each.reason) for rank, each in enumerate(response.products, 1)]
    output.table(["rank", "product", "score", "reason"], rows)
    remarks = {
        "; degraded, as a part is down": response.degraded,
        "; simplified, as the router is busy": response.level != LEVEL_FULL and not response.degraded,
        f"; unknown products: {list(response.missing_ids)}": response.missing_ids,
    }
    said = "".join(remark for remark, holds in remarks.items() if holds)
    print(f"{response.placement}, from version {response.model_version}{said}.")


def _show_explanation(response: ExplainResponse) -> None:
    place = f"It is at position {response.position}" if response.position else "It is not in the list"
    print(f"{place}, with a score of {response.score:.4f}.", *response.rules, sep="\n")
    if response.sources:
        output.table(["source", "score", "because of"], ((s.source, s.score, s.because_of) for s in response.sources))
    if response.features:
        output.table(["feature", "value"], sorted(response.features.items()))
