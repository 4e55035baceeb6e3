from collections import Counter
from functools import cache
from unittest import mock

import lightgbm
import numpy as np
import polars as pl
import pytest

from endcap import models
from endcap.data.holdout import Holdout, Slices
from endcap.errors import Cancelled, InvalidInput, NotReady
from endcap.evaluation import scoring
from endcap.models.hybrid import Hybrid, blends, boosting, clock, sources
from endcap.models.hybrid.lessons import Lessons
from endcap.models.hybrid.plan import Plan
from endcap.progress import silent
from endcap.ranking import features, path
from endcap.ranking.customers import Customers
from endcap.ranking.forest import predict
from endcap.training import gate
from endcap.training.recipe import Recipe
from endcap.training.study import Study
from tests.models.support import furnished_shop, lists_of, named_list, same_model, unowned
from tests.support import dataset_of

QUICK = {"budget_seconds": 2}
NAMES = ["source: a", "raw: a", "source: b", "raw: b"]


@cache
def shop():
    return dataset_of(*furnished_shop())


@cache
def fitted():
    return models.fit("hybrid", QUICK, shop())


def customers(model, rows):
    return Customers.of(model.head, shop().histories.take(np.asarray(rows)), model.shapes)


def lessons(liking, lists=2_400, length=20):
    """In each list the candidate that `liking(a, b, window)` puts first was taken. a and b are noise."""
    a, b = np.random.default_rng(0).normal(size=(2, lists, length)).astype(np.float32)
    windows = np.arange(lists) * 4 // lists
    gains = np.eye(length, dtype=np.float32)[liking(a, b, windows[:, None]).argmax(axis=1)]
    table = np.stack([a, a, b, b], axis=-1).reshape(-1, 4)
    return Lessons(np.arange(lists + 1) * length, table, gains.ravel(), windows, np.arange(lists))


@pytest.mark.parametrize(
    ("liking", "lists", "expected"),
    [
        (lambda a, b, window: a * b, 2_400, {"trees", "network", "both"}),
        (lambda a, b, window: a + b, 400, {"sum"}),
        (lambda a, b, window: np.where(window == 0, b, a), 400, {"b"}),
        (lambda a, b, window: a + b, 40, {"fixed"}),
    ],
    ids=["an interaction", "a sum", "a source that has become the best", "too few lists"],
)
def test_validation_chooses_the_blend_that_suits_the_lessons(liking, lists, expected):
    assert blends.choose(lessons(liking, lists), NAMES, 1, None, 0, silent)[0] in expected


def test_each_blend_is_scored_as_it_would_be_served():
    """Only the trees can learn from the raw score, so they must win alone."""
    taught = lessons(lambda a, b, window: -abs(b))
    taught.table[:, 2] = 0
    assert blends.choose(taught, NAMES, 1, None, 0, silent)[0] == "trees"


@pytest.mark.parametrize("name", ["network", "trees", "both"])
def test_a_correction_learns_what_no_weighted_sum_can(name):
    taught = lessons(lambda a, b, window: a * b)
    past, held = taught.lists(taught.windows > 0), taught.lists(taught.windows == 0)
    plain, corrected = (blends.fit(each, past, NAMES, 60, 0, silent) for each in ("sum", name))
    assert held.ndcg(plain.scores(held.indptr, held.table)).mean() < 0.55
    assert held.ndcg(corrected.scores(held.indptr, held.table)).mean() > 0.7


def test_the_trees_are_the_same_at_any_thread_count(monkeypatch):
    taught, forests = lessons(lambda a, b, window: a * b, lists=3_000, length=40), []
    for threads in ("1", "3"):
        monkeypatch.setenv("ENDCAP_THREADS", threads)
        forests.append(blends.fit("trees", taught, NAMES, 10, 0, silent).forest)
    np.testing.assert_equal(*map(list, forests))


def test_the_kernel_predicts_what_lightgbm_does():
    table = np.random.default_rng(0).normal(size=(2_000, 5)).astype(np.float32)
    settings = {"max_depth": 5, "num_leaves": 11, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(table, table[:, 0] * table[:, 3]), 15)
    forest = boosting.as_forest(booster.dump_model())
    edges = table[: len(forest.leaves)].copy()
    edges[np.arange(len(edges)), forest.columns[:, 1]] = np.nextafter(forest.thresholds[:, 1], np.float32(9))
    rows = np.r_[table, edges]
    np.testing.assert_allclose(predict(forest, rows), booster.predict(rows, num_threads=1), atol=1e-5)


def test_the_pool_holds_every_sources_score_and_cause_for_each_sources_best():
    model = fitted()
    batch = customers(model, range(20))
    pool = path.search(model.shelf, batch.stack, unowned(batch), 5, 5).pool
    owned = batch.histories.owned.to_scipy(400).toarray() > 0
    for source, name in enumerate(sorted(model.shapes)):
        scores = model.shapes[name].scores(batch.queries[name])
        for row in range(20):
            entries = slice(*pool.indptr[row : row + 2])
            products = pool.products[entries]
            np.testing.assert_allclose(pool.scores[source, entries], scores[row, products], rtol=1e-3, atol=1e-5)
            assert scores[row, products].max() == scores[row, ~owned[row]].max()
            if name == "together":
                terms = batch.queries[name].to_scipy(400).toarray()[row, :, None]
                terms = (terms * model.shapes[name].similarities.to_scipy(400).toarray())[:, products]
                assert pool.causes[source, entries].tolist() == np.where(terms.any(0), terms.argmax(0), -1).tolist()


def test_a_brands_share_is_the_part_of_the_history_that_has_that_brand():
    now, _ = Hybrid(**QUICK).gather(shop(), silent)
    batch = customers(fitted(), range(30))
    pool = path.search(fitted().shelf, batch.stack, unowned(batch), 5, 5).pool
    table = features.of(now.traits, batch.histories, pool)
    brands = shop().details.catalogue["brand"].to_list()
    for row in range(30):
        had = Counter(brands[product] for product in set(batch.histories.take(np.array([row])).events["product"]))
        entries = slice(*pool.indptr[row : row + 2])
        expected = [had[brands[product]] / (had.total() + 0.5) + 0.003 for product in pool.products[entries]]
        np.testing.assert_allclose(np.exp(table[entries, now.names.index("share: brand")]), expected, rtol=1e-4)


def test_ease_is_the_ridge_regression_of_each_product_on_the_others():
    _, shape = sources.Ease(products=400, neighbours=400).fit(shop(), silent)
    taken = np.sign(shop().histories.strengths().to_scipy(400).toarray()).astype(float)
    others, ridge = taken[:, 1:], 20 + 5 * taken.sum(axis=0).mean()
    weights = np.linalg.solve(others.T @ others + ridge * np.eye(399), others.T @ taken[:, 0])
    np.testing.assert_allclose(shape.similarities.to_scipy(400).toarray()[1:, 0], weights.clip(min=0), atol=1e-5)


def test_a_reason_names_a_product_that_the_customer_took_or_the_products_own_category():
    model, kinds = fitted(), set()
    batch = customers(model, range(200))
    table = path.recommend(model, batch, 30).table(shop().customers.names[:200], model.head)
    taken = set(furnished_shop()[0].select("customer_id", "product_id").rows())
    for customer, product, reason in table.select("customer_id", "product_id", "reason").rows():
        if "Product" in reason:
            kind, _, rest = reason.partition(" Product ")
            assert (customer, f"p{rest.split()[0]}") in taken
            kinds.add(kind)
        elif reason.startswith("trending in"):
            assert reason == f"trending in Aisle {int(product[1:]) % 10}"
            kinds.add("trending")
    assert kinds == {"bought with", "often follows", "like", "taken by customers who chose", "trending"}


def test_only_a_stranger_gets_a_fallback_and_it_is_what_trends():
    model = fitted()
    assert path.recommend(model, customers(model, [-1, 0]), 5).strangers.tolist() == [True, False]
    assert named_list(model, shop(), n=5) == named_list(models.fit("trending", {}, shop()), shop(), n=5)


def test_a_longer_list_begins_with_the_shorter_and_its_scores_never_rise():
    short, long = (path.recommend(fitted(), customers(fitted(), range(40)), n) for n in (10, 300))
    assert (long.products[:, :10] == short.products).all()
    assert (np.diff(long.scores)[long.products[:, 1:] >= 0] <= 0).all()


def test_a_large_batch_is_ranked_in_parts_with_the_same_result(monkeypatch):
    whole = lists_of(fitted(), shop(), np.arange(50), 10)
    monkeypatch.setattr(path, "_POOLED_CUSTOMERS", 16)
    assert (lists_of(fitted(), shop(), np.arange(50), 10) == whole).all()


@pytest.mark.parametrize("missing", [["timestamp"], ["order_id", "context"], ["timestamp", "order_id", "context"]])
def test_it_beats_best_sellers_with_no_catalogue_and_without_some_columns(missing):
    dataset = dataset_of(furnished_shop()[0].drop(missing))
    result = Study(Recipe(settings=QUICK), lambda: dataset, {}).evaluate()
    assert result.gain > result.margin


def test_on_news_it_finds_what_is_new_whether_stories_last_minutes_or_weeks():
    """Everyone reads one of the five newest stories, so the best sellers of all time are useless."""
    random = np.random.default_rng(0)
    story = (np.arange(8_000) // 100 - random.integers(5, size=8_000)).clip(min=0)
    log = pl.DataFrame({"customer_id": random.integers(900, size=8_000), "product_id": story})
    for seconds in (1, 3_600):
        dataset = dataset_of(log.with_columns(timestamp=pl.from_epoch(1_500_000_000 + seconds * pl.int_range(8_000))))
        assert clock.horizon_days(dataset, 0.05) * 86_400 == pytest.approx(400 * seconds, rel=0.01)
        held = Slices(lambda dataset=dataset: dataset, Holdout()).test
        assert scoring.score(lambda _, past: models.fit("hybrid", QUICK, past), held, 5).values("recall").mean() > 0.9


def test_no_window_knows_its_own_future():
    windows = list(Plan(windows=6, overlap=2, customers=10_000, dense=10, factors=8).splits(shop(), 0.05))
    times = np.sort(shop().histories.events["time"])
    assert len(windows) == 6
    for number, split in windows:
        assert split.past.histories.events["time"].max() < times[round(len(times) * (1 - 0.025 * (number + 1)))]
        before = split.gathered().histories.strengths().to_scipy(400)
        assert before.multiply(split.gathered().truth.to_scipy(400)).nnz == 0


def test_a_larger_budget_buys_more_of_everything():
    small, large = (Plan.of(shop(), seconds, 0.05) for seconds in (2, 60))
    assert small.windows < large.windows
    assert small.dense < large.dense
    assert small.customers * small.windows < large.customers * large.windows


def test_a_fit_that_follows_the_choice_of_a_blend_is_the_same_as_a_fresh_one():
    settings = QUICK | Hybrid(**QUICK).settle(shop(), silent)
    assert same_model(models.fit("hybrid", settings, shop()), models.fit("hybrid", settings, shop()))


def test_sources_can_be_used_alone_or_left_out():
    assert list(models.fit("hybrid", {"blend": "knn-recent"}, shop()).shapes) == ["knn-recent"]
    left = models.fit("hybrid", {"blend": "fixed", "without": "als,knn"}, shop()).shapes.keys()
    assert fitted().shapes.keys() - left == {"als", "knn"}
    with pytest.raises(NotReady, match="content"):
        models.fit("hybrid", {"blend": "content"}, dataset_of(furnished_shop()[0]))
    for settings in ({"blend": "magic"}, {"without": "magic"}, {"without": "trending"}, {"without": 3}):
        with pytest.raises(InvalidInput, match="choose from"):
            models.configured("hybrid", settings)


def test_progress_never_goes_back_and_can_stop_the_work():
    seen = []

    def stop_in_the_trees(activity, done):
        seen.append(done)
        if done > 0.9:
            raise Cancelled

    with pytest.raises(Cancelled):
        models.fit("hybrid", QUICK | {"blend": "trees"}, shop(), stop_in_the_trees)
    assert -1e-9 < np.diff(seen).min() <= np.diff(seen).max() < 0.2


def test_without_openmp_the_network_takes_the_place_of_the_trees(monkeypatch):
    monkeypatch.setattr(boosting, "import_module", mock.Mock(side_effect=OSError("libgomp.so.1")))
    taught = lessons(lambda a, b, window: a * b)
    assert blends.choose(taught, NAMES, 1, None, 0, silent)[0] == "network"
    with pytest.raises(NotReady, match="libgomp"):
        blends.fit("both", taught, NAMES, None, 0, silent)


def test_the_gate_refuses_a_ranker_that_is_not_finite():
    model = models.fit("hybrid", {"blend": "fixed"}, shop())
    assert gate.finite(model)
    model.head.ranker.blend.weights[0] = np.nan
    assert not gate.finite(model)
