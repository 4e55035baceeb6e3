from html.parser import HTMLParser

import polars as pl
import pytest

from endcap import notebook
from endcap.errors import InvalidInput
from endcap.evaluation.report import examples, profile

MARKUP = '<img src=x onerror="alert(1)"></li>{{ 7 * 7 }} $x$ &amp; 茶 قهوة'


class Page(HTMLParser):
    def __init__(self, comparison, folder):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        comparison.report(folder / "report.html")
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        if text.strip() and self.lasttag not in ("style", "title"):
            self.texts.append(text.strip())


@pytest.fixture(scope="module")
def page(comparison, tmp_path_factory):
    return Page(comparison, tmp_path_factory.mktemp("report"))


def test_it_opens_with_the_verdict(page):
    assert page.texts[:2] == ["Endcap evaluation", "als clearly beats best sellers"]


def test_it_needs_no_other_file(page):
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    assert links
    assert all(link.startswith("#") for link in links)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)


def test_it_has_the_scores_the_searched_settings_and_the_plots(page, comparison):
    assert {f"{mean:.4f}" for mean in comparison.summary["mean"]} <= set(page.texts)
    plots = {"Events over time", "AUC: spread over customers", "trial, best first", "Recall as the list grows"}
    assert plots | {"factors=12", "All 2 trials"} <= set(page.texts)


def test_titles_stay_text_and_ids_stay_out_in_a_filtered_replay(small_shop, tmp_path):
    log = small_shop[0].with_columns(customer_id="<script>" + pl.col("customer_id"))
    catalogue = small_shop[1].with_columns(title=pl.lit(MARKUP))
    options = {"holdout": {"replay": 2}, "prefilter": {"min_customers": 20}}
    page = Page(notebook.evaluate(log, catalogue, models="popular", **options), tmp_path)
    assert {MARKUP, "NDCG@10 as the clock advances", "training, filtered"} <= set(page.texts)
    assert not any("<script>c" in text for text in page.texts)  # no customer is named, so there is none to forget
    assert not {"script", "img"} & set(page.tags)


def test_it_needs_neither_times_nor_a_catalogue(small_shop, tmp_path):
    page = Page(notebook.evaluate(small_shop[0].drop("timestamp"), models="popular"), tmp_path)
    assert {"random", "p0"} <= set(page.texts)
    assert "Events over time" not in page.texts


def test_the_profile_accounts_for_every_event_and_training_pair(comparison, small_shop):
    parts = profile.parts(comparison.slices)
    sizes = [row["events"] for row in profile.table(parts, comparison.prefilter).values()]
    assert sum(sizes) == 15_000
    assert sizes == pytest.approx([13_500, 750, 750], abs=15)
    pairs = small_shop[0].sort("timestamp").head(sizes[0]).unique(["customer_id", "product_id"])
    light = pairs.filter(pl.len().over("customer_id") <= 10)
    by_customer, by_product = profile.by_group(parts["training"])
    assert (by_customer[0], by_customer.sum(), by_product.sum()) == (len(light), len(pairs), len(pairs))


def test_examples_tick_what_the_customer_went_on_to_take(small_shop):
    comparison = notebook.evaluate(*small_shop, models="als", tune=False, holdout={"share": 0.4})
    titles, ticks = dict(small_shop[1]["product_id", "title"].rows()), []
    for example in examples.chosen(comparison):
        taken = comparison.pairs.filter(model="als", customer_id=example.customer)["product_id"]
        for row in example.lists["als"]:
            assert (row["hit"], row["title"]) == (row["product_id"] in taken, titles[row["product_id"]])
            ticks.append(row["hit"])
    assert any(ticks)


def test_a_path_that_cannot_be_written_is_named(comparison, tmp_path):
    with pytest.raises(InvalidInput, match=r"cannot write .*missing"):
        comparison.save(tmp_path / "missing" / "frames")
