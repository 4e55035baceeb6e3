import json

import polars as pl
import pytest

from endcap import defaults
from endcap.data.dataset import Dataset
from tests.support import events

SHOPIFY_PRODUCTS = """\
Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Value,Variant SKU,Variant Inventory Tracker,\
Variant Inventory Qty,Variant Inventory Policy,Variant Price
tee,Tee - Organic,"<p>So<b>ft</b> &amp;
light</p><style>p {}</style><p>Cotton</p>",Acme,Shirts,"men, summer, ",true,S,T-S,shopify,0,deny,12.00
tee,,,,,,,M,T-M,shopify,3,deny,10.00
tee,,,,,,,,,,,,
mug,Mug,1 < 2,Acme,,,true,Default Title,,shopify,0,deny,4.00
cap,Cap,,Acme,,,false,Default Title,,,0,deny,6.00
"""
SHOPIFY_HEADER = "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at,Id\n"


def shopify_order(name, email, *lines, status="paid", cancelled=""):
    firsts = [(status, cancelled, "99"), *[("", "", "")] * len(lines)]
    return "".join(
        f"{name},{email},{state},2024-01-31 09:05:00 -0500,1,{title},{sku},{ended},{number}\n"
        for (title, sku), (state, ended, number) in zip(lines, firsts, strict=False)
    )


def owned(shop):
    """What training takes each customer to have, net of returns."""
    dataset = Dataset.of(shop.store.lake.events(), shop.store.lake.products(), defaults.WEIGHTS)
    indptr, columns, values = dataset.histories.owned
    return {
        (customer, dataset.products.names[int(columns[at])]): values[at]
        for row, customer in enumerate(dataset.customers.names)
        for at in range(indptr[row], indptr[row + 1])
    }


def test_shopify_variants_are_one_product(shop):
    summary = shop.stock(SHOPIFY_PRODUCTS)
    assert (summary["read"], summary["added"], summary["skipped"]) == (5, 3, 2)
    assert shop.products("title", "description", "category", "tags", "price", "available") == {
        "tee": ("Tee - Organic", "Soft & light Cotton", "Shirts", ["men", "summer"], 10, True),
        "mug": ("Mug", "1 < 2", None, None, 4, False),
        "cap": ("Cap", None, None, None, 6, False),
    }
    assert shop.stock(SHOPIFY_PRODUCTS)["already_known"] == 3


def test_order_lines_find_their_product_by_sku_and_else_by_title(shop):
    shop.stock(SHOPIFY_PRODUCTS)
    lines = [("Renamed", "T-M"), ("Tee - Organic - S", ""), ("MUG", "old-sku"), ("Gift card", "")]
    summary = shop.add(SHOPIFY_HEADER + shopify_order("#1", "", *lines))
    assert shop.events("order_id", "product_id") == [("#1", "Gift card"), ("#1", "mug"), ("#1", "tee"), ("#1", "tee")]
    assert summary["notes"] == ["3 of 4 lines match a product in the catalogue; the rest keep their SKU or title."]


def test_a_title_that_two_products_share_matches_neither(shop):
    shop.stock("product_id,title\na,Mug\nb,Mug\n")
    assert "That is few" in shop.add(SHOPIFY_HEADER + shopify_order("#1", "", ("Mug", "")))["notes"][0]
    assert shop.events("product_id") == [("Mug",)]


def test_a_catalogue_that_comes_later_does_not_double_the_orders(shop):
    orders = SHOPIFY_HEADER + shopify_order("#1", "", ("Mug", ""))
    shop.add(orders)
    shop.stock(SHOPIFY_PRODUCTS)
    assert shop.add(orders)["added"] == 0


def test_a_later_export_cancels_a_whole_order_and_nothing_else(shop):
    lines, other = [("Mug", ""), ("Cap", "")], shopify_order("#2", "ada@example.com", ("Mug", ""))
    shop.add(SHOPIFY_HEADER + shopify_order("#1", "ada@example.com", *lines) + other)
    later = SHOPIFY_HEADER + shopify_order("#1", "ada@example.com", *lines, cancelled="2024-02-01") + other
    later += shopify_order("#3", "bo@example.com", *lines, status="refunded")
    summary = shop.add(later)
    assert [summary[key] for key in ("added", "already_known", "skipped", "undone")] == [0, 1, 4, 2]
    assert shop.add(later)["undone"] == 0
    assert owned(shop) == {("ada@example.com", "Mug"): 1}


def test_a_cancellation_undoes_a_purchase_that_came_live(shop):
    live = {"order_id": "1", "customer_id": "c", "product_id": "p", "event_id": "e", "timestamp": "2024-03-02"}
    shop.store.lake.add_live_events(events(live))
    shop.add("order_id,customer_id,product_id,timestamp,status\n1,c,p,2024-03-01,Cancelled\n")
    assert owned(shop) == {}


def test_a_returned_quantity_that_grows_is_subtracted_once(shop):
    for returned, left in ((1, 4), (1, 4), (3, 2)):
        shop.add(f"order_id,customer_id,product_id,qty,Qty Refunded\n1,c,p,5,{returned}\n2,c,q,1,0\n")
        assert owned(shop) == {("c", "p"): left, ("c", "q"): 1}


def test_a_returned_quantity_needs_no_order(shop):
    shop.add("customer_id,product_id,qty,Qty Refunded\nc,p,5,2\nc,q,1,1\n")
    assert owned(shop) == {("c", "p"): 3}


def test_one_cancelled_line_leaves_the_rest_of_its_order(shop):
    shop.add("order_id,customer_id,product_id,status\n1,c,p,\n1,c,p,\n1,c,q,\n")
    shop.add("order_id,customer_id,product_id,status\n1,c,p,returned\n1,c,p,\n1,c,q,\n")
    assert owned(shop) == {("c", "p"): 1, ("c", "q"): 1}


def test_credit_notes_and_refund_events_subtract(shop):
    lines = "1,c,p,5,,paid\nC2,c,p,-2,,refunded\n3,c,q,1,Transaction.,\n4,c,q,1,Refund,returned\n"
    assert shop.add("Invoice,Customer,Item,Qty,Event,Status\n" + lines)["notes"] == []
    assert owned(shop) == {("c", "p"): 3}


def test_fields_on_an_orders_first_line_hold_for_all_of_it(shop):
    text = "Order,Email,Date,Status,Item\n1,c,2024-01-31,paid,p\n2,d,,cancelled,p\n1,,,,q\n2,,,,q\n3,,,paid,r\n"
    shop.add(text)
    assert shop.events("customer_id", "product_id", pl.col("timestamp").dt.day()) == [
        ("c", "p", 31),
        ("c", "q", 31),
        (None, "r", None),
    ]


def test_a_placeholder_for_guests_is_noticed_and_can_be_named(shop):
    text = "order_id,customer_id,product_id\n" + "".join(f"{n},{n % 2 * n},p\n" for n in range(10))
    assert '--guest "0"' in shop.add(text, "--dry-run")["notes"][0]
    assert shop.add(text, "--guest", "0")["added"] == 10
    assert shop.add(text)["added"] == 0
    assert shop.store.lake.counts().customers == 5


def test_context_columns_become_a_map(shop):
    shop.add('user,item,Country,Shop\na,p,DE,"the ""Hall"""\nb,p,,x\nc,p,,\n', "--map", "context.store=Shop")
    contexts = [json.loads(context or "null") for _, context in shop.events("customer_id", "context")]
    assert contexts == [{"country": "DE", "store": 'the "Hall"'}, {"store": "x"}, None]


def test_an_orders_context_is_on_all_its_lines(shop):
    shop.add("order,item,Country\n1,p,DE\n1,q,\n2,p,\n")
    assert shop.events("context") == [('{"country":"DE"}',), ('{"country":"DE"}',), (None,)]


def test_woocommerce_variations_go_under_their_parent(shop):
    shop.stock(r"""ID,Type,SKU,Name,Published,Visibility in catalog,Description,In stock?,Sale price,Regular price,Categories,Parent
11,variation,hood-red,Hoodie - Red,1,visible,,1,30,45,,hood
10,variable,hood,Hoodie,1,visible,Warm\nand dry,1,,,"Sale, Clothing > Hats\, hoods",
12,variation,,Hoodie - Blue,1,visible,,0,,40,,id:10
20,simple,,Belt,'-1,visible,,1,,9,,
21,simple,pin,Pin,1,hidden,,1,,2,,
""")  # noqa: E501
    assert shop.products("title", "description", "category", "price", "available") == {
        "10": ("Hoodie", "Warm\nand dry", "Clothing > Hats, hoods", 30, True),
        "20": ("Belt", None, None, 9, False),
        "21": ("Pin", None, None, 2, False),
    }
    orders = "Order Number,Order Status,Email (Billing),SKU,Item Name,Quantity (- Refund)\n"
    shop.add(orders + "1,Completed,c,hood-red,x,2\n1,Completed,c,,Belt,0\n2,wc-failed,c,pin,Pin,1\n")
    assert owned(shop) == {("c", "10"): 2}


def test_a_woocommerce_refund_of_part_of_a_line_is_subtracted(shop):
    header = "Order Number,Email (Billing),Name,Quantity,Quantity (- Refund)\n"
    shop.add(header + "1,c,Mug,3,3\n1,c,Cap,1,1\n")
    assert shop.add(header + "1,c,Mug,3,2\n1,c,Cap,1,0\n")["undone"] == 2
    assert owned(shop) == {("c", "Mug"): 2}


def test_shopware_fees_and_cancelled_orders_are_not_purchases(shop):
    shop.stock("""ordernumber;mainnumber;name;price_EK;active;instock;laststock;description;description_long;categories
S1;S1;Tea;4,50;1;0;1;Short;<p>Long</p>;3|4
S1.1;S1;Tea;8,00;1;2;1;;;
S2;S2;Pot;20,00;1;0;1;;;
""")
    assert shop.products("description", "tags", "price", "available") == {
        "S1": ("Long", ["category-3", "category-4"], 4.5, True),
        "S2": (None, None, 20, False),
    }
    summary = shop.add("""orderId;number;customerId;orderStatusID;articleId;number;articleNumber;quantity;mode
5;200;1;0;77;200;S1.1;2;0
5;200;1;0;0;200;SHIPPING;1;4
5;200;1;0;1;200;VOUCHER;1;2
6;0;1;-1;78;0;S2;1;0
""")
    assert summary["skipped_by_reason"] == {"fee or discount": 2, "cancelled": 1}
    assert shop.events("order_id", "customer_id", "product_id", "quantity") == [("5", "1", "S1", 2)]


def test_a_category_is_the_same_however_it_was_typed(shop):
    shop.stock("product_id,category\na,Café mugs\nb, Cafe\u0301\xa0mugs \n")
    assert shop.products("category") == {"a": ("Café mugs",), "b": ("Café mugs",)}


def test_a_plain_catalogue_updates_only_its_fields(shop):
    shop.stock("product_id,title,price,available\n007,Mug,4,yes\n7,Cup,5,In stock\n")
    shop.stock("product_id,price,available\n007,3,\n007,6,\n7,,OUT_OF_STOCK\n")
    assert shop.products("title", "price", "available") == {"007": ("Mug", 6, True), "7": ("Cup", 5, False)}


@pytest.mark.parametrize(
    "columns",
    ["Item #,SKU,Item Name,Quantity (- Refund)", "Item ID,SKU,Name,Quantity (- Refund)", "Item #,SKU,Product Name,Qty"],
)
def test_a_lines_number_is_not_taken_for_its_product(shop, columns):
    shop.stock("id,sku,name\n10,M,Mug\n20,,Cap\n")
    shop.add(f"Order Number,{columns}\n7,1,M,Mug,1\n8,1,,Cap,1\n")
    assert shop.events("order_id", "product_id") == [("7", "10"), ("8", "20")]


def test_a_product_column_beside_a_sku_is_a_title(shop):
    shop.stock("id,sku,name\n10,M,Mug\n20,,Cap\n")
    shop.add("Order,Product,SKU\n7,Large mug,M\n8,Cap,\n")
    assert shop.events("order_id", "product_id") == [("7", "10"), ("8", "20")]


def test_an_item_id_beside_a_sku_has_to_be_explained(shop):
    text = "Order ID,Item ID,SKU\n7,9001,M\n"
    assert "--map 'sku=SKU'" in shop.refusal(text)
    shop.add(text, "--map", "sku=SKU")
    assert shop.events("product_id") == [("M",)]


def test_columns_that_are_probably_misread_are_pointed_out(shop):
    text = "Order,Item,Cust Ref,Type\n1,p,c,Shoes\n"
    notes = " ".join(shop.add(text, "--dry-run")["notes"])
    assert "'Cust Ref', undo this import and add --map customer_id=" in notes
    assert "--map type=" in notes
    assert shop.add(text, "--map", "customer_id=", "--map", "type=")["notes"] == []


def test_a_refund_that_is_both_a_status_and_a_line_leaves_other_orders_alone(shop):
    lines = "1,c,p,1,paid,2024-01-01\n2,c,p,2,refunded,2024-02-01\n2,c,p,-2,refunded,2024-02-05\n"
    for _ in range(2):
        shop.add("Order,Customer,Item,Qty,Status,Date\n" + lines)
        assert owned(shop) == {("c", "p"): 1}


def test_a_refund_that_is_both_a_quantity_and_a_line_is_subtracted_once(shop):
    shop.add("Order,Customer,Item,Qty,Qty Refunded\n1,c,p,3,1\n1,c,p,-1,\n")
    assert owned(shop) == {("c", "p"): 2}


def test_a_cancellation_finds_a_line_from_before_the_catalogue(shop):
    orders = "Order,Customer,SKU,Status\n1,c,T-S,{}\n1,c,T-M,paid\n"
    shop.add(orders.format("paid"))
    shop.stock(SHOPIFY_PRODUCTS)
    assert [shop.add(orders.format("cancelled"))["undone"] for _ in range(2)] == [1, 0]
    assert owned(shop) == {("c", "T-M"): 1}


@pytest.mark.parametrize("column", ["cancelled_at", "Cancelled?"])
def test_a_cancellation_column_can_say_no(shop, column):
    shop.add(f"order,item,{column}\n1,p,FALSE\n2,p,No\n3,p,0.0\n4,p,TRUE\n5,p,2024-01-31\n")
    assert shop.events("order_id") == [("1",), ("2",), ("3",)]


def test_either_status_cancels_and_an_unknown_one_is_pointed_out(shop):
    lines = "1,p,Shipped,fully_refunded\n2,p,Cancelled by customer,paid\n3,p,Storniert,paid\n4,p,Shipped,paid\n"
    summary = shop.add("Order,Item,Order Status,Payment Status\n" + lines)
    assert shop.events("order_id") == [("3",), ("4",)]
    assert summary["notes"] == ["These statuses are not taken as cancelled: 'Storniert'."]


def test_stock_counts_and_a_feeds_words_say_what_is_available(shop):
    shop.stock("id,In Stock\na,12\nb,0\nc,-2\nd,preorder\ne,discontinued\nf,100\n")
    assert [name for name, (available,) in shop.products("available").items() if not available] == ["b", "c", "e"]
    assert len(shop.products()) == 6


def test_a_shops_export_hides_its_drafts_and_unhides_nothing_else(shop):
    def hidden():
        return shop.store.lake.named_products(["tee", "mug", "cap"]).filter("hidden").collect()["product_id"].to_list()

    shop.stock(SHOPIFY_PRODUCTS)
    assert hidden() == ["cap"]
    shop.stock("id,deleted\nmug,yes\ntee,\n")
    shop.stock(SHOPIFY_PRODUCTS.replace(",false,", ",true,"))
    assert hidden() == ["mug"]
