// node product-page.js CUSTOMER PRODUCT [PORT]
import { connect } from "./endcap.js";

const [customer_id, product_id, port = "50051"] = process.argv.slice(2);
const endcap = connect({
  router: `127.0.0.1:${port}`,
  ingest: `127.0.0.1:${Number(port) + 1}`,
  key: process.env.ENDCAP_API_KEY,
  milliseconds: 5_000,
});

await endcap.track({ customer_id, product_id, type: "view" });
const lists = await endcap.page(
  { customer_id, product_ids: [product_id], n: 4 },
  { placement: "similar" },
  { placement: "bought-together", filter: { max_price: 30 } },
);
for (const { placement, products } of lists) console.log(placement, ...products.map((each) => each.product_id));

// A click names the list that led to it.
const [{ products, attribution_token }] = lists;
await endcap.track({ customer_id, product_id: products[0].product_id, type: "click", attribution_token });
endcap.close();
