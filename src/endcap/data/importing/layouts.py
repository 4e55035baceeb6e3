"""The names that columns usually go by, and what is particular to each shop system's exports."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from endcap.data.importing.options import Kind

Columns = Callable[[str], pl.Expr]
"""A column of the source by its folded name, as trimmed lowercase text. It is null if there is no such column."""


@dataclass(frozen=True)
class Layout:
    name: str
    names: Mapping[str, str]
    """For each field, the folded names of its column, best first and with spaces between them."""
    marks: Sequence[str] = ()
    """Folded names that only this layout has. One of each string's alternatives must be there."""
    derived: Callable[[Columns], Mapping[str, pl.Expr]] = field(default=lambda _: {})
    """Fields that take more than one column, or codes that only this system uses."""
    status_on_first_line: bool = False


def folded(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_PRODUCT_ID = "productid itemid articleid contentid stockcode productcode itemcode asin"
_SKU = "sku lineitemsku variantsku productsku itemsku articlenumber productnumber itemnumber"
_PRICE = "price unitprice lineitemprice itemprice itemcost productprice variantprice regularprice"
_EVENTS = {
    "product_id": f"{_PRODUCT_ID} product item",
    "sku": _SKU,
    "title": "lineitemname itemname productname producttitle articlename product item",
    "customer_id": "customerid userid personid clientid householdid memberid customeruserid customernumber customerno "
    "custid buyerid customeremail email emailaddress billingemail emailbilling buyeremail customer user",
    "visitor_id": "visitorid anonymousid cookieid sessionid usersession visitor session",
    "order_id": "orderid ordernumber orderno invoiceno invoicenumber invoiceid invoice transactionid basketid "
    "amazonorderid order",
    "timestamp": "timestamp eventtime eventtimestamp transactiontimestamp datetime orderdate ordertime orderedat "
    "invoicedate purchasedate transactiondate saledate createdat datecreated date time ts",
    "time_of_day": "timeofday ordertime invoicetime purchasetime transactiontime saletime time",
    "type": "eventtype type eventname event action",
    "quantity": "quantity lineitemquantity qty qtyordered itemquantity productquantity transactionqty quantityrefund",
    "returned": "returnedquantity quantityreturned refundedquantity quantityrefunded qtyrefunded refundedqty",
    "status": "orderstatus status",
    "payment_status": "financialstatus paymentstatus",
    "cancelled_at": "cancelledat canceledat cancelleddate canceleddate iscancelled iscanceled cancelled canceled",
    "price": _PRICE,
    "event_id": "eventid",
    "attribution_token": "attributiontoken",
    "context": "context",
    "context.country": "country usercountry countrycode",
    "context.region": "region userregion",
    "context.device": "device devicetype",
}
_PRODUCTS = {
    "product_id": f"{_PRODUCT_ID} id {_SKU} product item",
    "sku": _SKU,
    "parent": "",
    "title": "title name productname producttitle itemname",
    "description": "description productdescription bodyhtml shortdescription",
    "category": "category productcategory categorypath categories producttype",
    "brand": "brand brands vendor manufacturer supplier",
    "tags": "tags keywords",
    "price": _PRICE,
    "sale_price": "saleprice",
    "available": "available instock availability active",
    "hidden": "hidden ishidden deleted isdeleted",
    "published_at": "publishedat createdat datecreated",
    "updated_at": "updatedat modifiedat datemodified",
}
_SHOPIFY_ORDERS = Layout(
    "Shopify",
    _EVENTS | {"order_id": "name", "customer_id": "email", "context.country": "shippingcountry billingcountry"},
    marks=["name", "lineitemname", "lineitemquantity"],
    status_on_first_line=True,
)
_SHOPWARE_ORDERS = Layout(
    "Shopware",
    _EVENTS | {"product_id": ""},  # articleId is an internal number that the article export lacks
    marks=["orderstatusid", "articlenumber"],
    derived=lambda column: {
        # Order status 4 is a cancellation by the shop. Mode 3 is a customer group's discount.
        "cancelled": column("orderstatusid").is_in(["-1", "4"]),
        "fee": column("mode").is_in(["2", "3", "4"]),
    },
)


def _woocommerce_orders(column: Columns) -> Mapping[str, pl.Expr]:
    bought, kept = (column(name).cast(pl.Float64, strict=False) for name in ("quantity", "quantityrefund"))
    return {"returned": bought - kept, "cancelled": kept == 0}


_WOOCOMMERCE_ORDERS = Layout(
    "WooCommerce",
    # `Item #` and `Item ID` number an order's lines.
    _EVENTS | {"product_id": "productid", "title": "itemname productname name", "returned": ""},
    marks=["quantityrefund"],  # `Quantity (- Refund)`, of the usual export plugin
    derived=_woocommerce_orders,
)


def _shopify_products(column: Columns) -> Mapping[str, pl.Expr]:
    def either(old: str, new: str) -> pl.Expr:
        return pl.coalesce(column(old), column(new))

    stock = either("variantinventoryqty", "inventoryquantity").cast(pl.Float64, strict=False)
    tracked = either("variantinventorytracker", "inventorytracker").is_not_null()
    stops = either("variantinventorypolicy", "continuesellingwhenoutofstock").is_in(["deny", "false"])
    is_variant = either("variantprice", "price").is_not_null()  # other rows only add a picture
    unpublished = either("published", "publishedononlinestore") == "false"
    return {
        "available": pl.when(is_variant).then(~(tracked & stops & (stock <= 0)).fill_null(False)),
        "category": pl.coalesce(pl.col("category").replace("Uncategorized", None), "type"),
        "unpublished": pl.max_horizontal(unpublished, column("status").is_in(["draft", "archived", "unlisted"])),
    }


def _woocommerce_products(column: Columns) -> Mapping[str, pl.Expr]:
    deepest = pl.element().sort_by(pl.element().str.count_matches(">"), descending=True, maintain_order=True).first()
    categories = pl.col("category").str.extract_all(r"(\\,|[^,])+").list.eval(deepest).list.first()
    return {
        "parent": pl.col("parent").str.strip_prefix("id:"),
        "category": categories.str.replace_all(r"\,", ",", literal=True).str.strip_chars(),
        "description": pl.col("description").str.replace_all(r"\n", "\n", literal=True),
        "available": column("instock") != "0",
        "unpublished": pl.max_horizontal(
            ~column("published").is_in(["1", "true"]), column("visibilityincatalog") == "hidden"
        ),
    }


def _shopware_products(column: Columns) -> Mapping[str, pl.Expr]:
    sold_out = (column("laststock") == "1") & (column("instock").cast(pl.Float64, strict=False) <= 0)
    # The export gives categories only by number, which is of use to a model but not as a path.
    categories = "category-" + column("categories").str.replace_all("|", ",category-", literal=True)
    tags = pl.concat_str(pl.col("tags"), categories, separator=",", ignore_nulls=True)
    return {"available": (column("active") != "0") & ~sold_out.fill_null(False), "tags": tags.replace("", None)}


_SHOPIFY_PRODUCTS = Layout(
    "Shopify",
    _PRODUCTS | {"product_id": "handle urlhandle", "category": "productcategory", "type": "type", "available": ""},
    marks=["handle urlhandle", "option1value variantprice variantsku bodyhtml"],
    derived=_shopify_products,
)
_WOOCOMMERCE_PRODUCTS = Layout(
    "WooCommerce",
    _PRODUCTS | {"parent": "parent", "available": ""},
    marks=["regularprice", "parent visibilityincatalog", "id sku"],
    derived=_woocommerce_products,
)
_SHOPWARE_PRODUCTS = Layout(
    "Shopware",
    _PRODUCTS
    | {
        "product_id": "ordernumber",
        "parent": "mainnumber",
        "description": "descriptionlong description",
        "category": "",
        "price": "priceek price",
        "available": "",
        "published_at": "added",
        "updated_at": "changed",
    },
    marks=["ordernumber", "mainnumber"],
    derived=_shopware_products,
)
LAYOUTS: Mapping[Kind, Sequence[Layout]] = {
    "events": [_SHOPIFY_ORDERS, _SHOPWARE_ORDERS, _WOOCOMMERCE_ORDERS, Layout("", _EVENTS)],
    "products": [_SHOPIFY_PRODUCTS, _WOOCOMMERCE_PRODUCTS, _SHOPWARE_PRODUCTS, Layout("", _PRODUCTS)],
}
"""The last of each kind fits any table."""
