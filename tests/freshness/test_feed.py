import numpy as np
import polars as pl
import pytest

from endcap.freshness import roster, window
from endcap.freshness.refreshing import Live
from endcap.store import layout
from tests.freshness.conftest import MODELS, PHONE

KETTLE = {"title": "Kettle of aisle3", "category": "Floor 0 > Aisle 3", "brand": "Brand 3", "price": 4.0}


def files(model):
    head, catalogue = model.head, model.head.catalogue
    flags = [catalogue.hidden.tolist(), catalogue.available.tolist(), np.nan_to_num(catalogue.prices).tolist()]
    ids = head.encoding.products.names.to_list()
    arrays = {name: content for name, content in layout.head_files(head).items() if not name.endswith("parquet")}
    return arrays | layout.shape_files(model.shapes) | {"rest": [flags, ids, head.launches.products.tolist()]}


def assert_same(ours, theirs):
    ours, theirs = files(ours), files(theirs)
    assert [name for name in ours | theirs if ours[name] != theirs[name]] == []


def busy_day(shop):
    """Yields after each change."""
    random = np.random.default_rng(0)
    for step in range(3):
        shop.set(f"new{9 - step}", **KETTLE)
        yield
        products = [*(f"p{number}" for number in range(40)), f"new{9 - step}", "unlisted"]
        for order in range(2):
            shop.take(
                *((f"c{random.integers(590, 610)}", random.choice(products)) for _ in range(60)),
                order_id=f"{step}-{order}",
                context=PHONE,
            )
            yield
        shop.set(f"p{step}", hidden=True, price=99)
        yield


@pytest.mark.parametrize("alias", MODELS)
def test_with_nothing_new_a_model_is_as_it_was_trained(shop, alias):
    published = shop.published(alias)
    assert layout.head_files(published.model.head) == layout.head_files(published.trained.head)
    assert layout.shape_files(published.model.shapes) == layout.shape_files(published.trained.shapes)


@pytest.mark.parametrize("alias", MODELS)
def test_following_step_by_step_gives_what_reading_all_at_once_does(shop, alias):
    follower = shop.follower(alias, recording=True)
    for number, _ in enumerate(busy_day(shop)):
        follower.step(learn=number % 3 == 0)
    model = follower.step()
    assert model.head.encoding.products.names[400:].to_list() == ["new9", "unlisted", "new8", "new7"]
    assert_same(model, shop.published(alias).model)


def test_a_slice_of_the_live_model_is_the_live_slice(shop):
    list(busy_day(shop))
    follower, trained = shop.follower("hybrid"), shop.published("hybrid").trained
    whole = follower.step()
    for index in range(3):
        part = type(trained)(trained.head, trained.slice(trained.head.encoding.products.shard(index, 3)))
        ours = Live.of(part, index, 3).refreshed(follower.feed.changes()).model.shapes
        assert layout.shape_files(ours) == layout.shape_files(whole.slice(whole.head.encoding.products.shard(index, 3)))


def test_only_what_has_changed_is_sent(shop):
    follower = shop.follower("hybrid")
    follower.step()
    assert len(follower.changes.rows) == 400
    revision = follower.feed.revision
    follower.step(learn=False)
    assert follower.feed.revision == revision
    assert follower.feed.unlearned == (False, False)
    shop.set("p7", price=3)
    follower.step(learn=False)
    changes = follower.changes
    assert changes.rows["price"].to_list() == [3]
    assert (changes.whole, changes.newcomers, changes.counts, changes.learned) == (False, None, None, None)


def test_an_event_that_is_heard_and_then_read_counts_once(shop):
    follower = shop.follower("hybrid")
    events = shop.events(("c1", "p399"), ("c2", "p399"))
    follower.feed.hear(events, seconds=600)
    heard = follower.step()
    assert heard.head.trending.overall.tolist() != follower.live.trained.head.trending.overall.tolist()
    shop.store.lake.add_live_events(events)
    follower.step()
    follower.feed.hear(events, seconds=-1)
    assert_same(follower.step(), heard)
    assert_same(heard, shop.published("hybrid").model)


def test_an_event_that_never_reaches_the_lake_stops_counting(shop):
    follower = shop.follower("hybrid")
    before = follower.step()
    follower.feed.hear(shop.events(("c1", "p399")), seconds=-1)
    assert_same(follower.step(), before)


def test_undoing_an_import_takes_its_effects_back(shop):
    follower = shop.follower("hybrid")
    before = follower.step()
    shop.set("p1", hidden=True, import_id="mistake")
    shop.store.lake.import_events(shop.events(("c1", "p399"), ("c2", "p398")), "mistake")
    assert follower.step().head.catalogue.hidden.any()
    shop.store.lake.undo("mistake")
    assert_same(follower.step(), before)


def test_the_newcomers_of_an_undone_import_are_hidden(shop):
    follower = shop.follower("als", recording=True)
    shop.take(("c1", "unlisted"))
    shop.set("kettle", import_id="mistake", **KETTLE)
    assert not follower.step().head.catalogue.hidden.any()
    shop.store.lake.undo("mistake")
    head = (model := follower.step()).head
    assert head.encoding.products.names.filter(head.catalogue.hidden).to_list() == ["kettle"]
    assert_same(model, shop.published("als").model)


def test_two_parameter_servers_number_newcomers_alike(shop):
    first, second = (shop.follower("als", recording=True) for _ in range(2))
    first.feed.hear(shop.events(("c1", "z")), seconds=600)
    shop.set("a", **KETTLE)
    for follower in (second, first):
        assert follower.step().head.encoding.products.names[400:].to_list() == ["z", "a"]
        assert not follower.live.model.head.catalogue.hidden.any()


def test_only_the_newest_events_are_kept(shop, monkeypatch):
    monkeypatch.setattr(window, "EVENTS", 20)
    follower = shop.follower("trending")
    for product in ("p397", "p398", "p399"):
        shop.take(*((f"someone{number}", product) for number in range(15)))
        model = follower.step()
    assert model.head.encoding.products.names.gather(follower.live.counts.products).to_list() == ["p398", "p399"]
    assert_same(model, shop.published("trending").model)


def test_unknown_ids_in_events_leave_room_for_the_catalogue(shop, monkeypatch):
    monkeypatch.setattr(roster, "NEWCOMERS", 6)
    follower = shop.follower("als")
    shop.take(*(("crawler", f"junk{number}") for number in range(10)))
    assert follower.step().head.newcomers == 3
    shop.set(*(f"real{number}" for number in range(10)), **KETTLE)
    assert follower.step().head.encoding.products.names[403:].to_list() == ["real0", "real1", "real2"]


def test_old_and_future_events_do_not_trend(shop):
    before = shop.published("trending").model
    for year in (2001, 2200):
        shop.store.lake.import_events(
            shop.events((f"c{year}", "p399")).with_columns(timestamp=pl.datetime(year, 1, 1, time_zone="UTC"))
        )
    assert_same(shop.published("trending").model, before)
