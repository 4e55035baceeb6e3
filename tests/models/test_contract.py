"""What every model in the registry must do."""

from functools import cache

import numpy as np
import optuna
import pytest

from endcap import models
from endcap.compute import top
from endcap.data import splits
from endcap.errors import InvalidInput
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.ranking.shelf import Shelf, Stack
from endcap.store import layout
from tests.models.support import CONTEXTS, VARIANTS, furnished_shop, lists_of, same_model, unowned
from tests.support import dataset_of

pytestmark = pytest.mark.parametrize("variant", VARIANTS)


@cache
def shop():
    return dataset_of(*furnished_shop())


@cache
def fitted(variant):
    return models.fit(*VARIANTS[variant], shop())


def customers_of(model):
    """Some who are known and one who is not, in every kind of context."""
    rows = np.r_[np.arange(0, len(shop().customers), 4), -1]
    contexts = [CONTEXTS[row % len(CONTEXTS)] for row in range(len(rows))]
    return Customers.of(model.head, shop().histories.take(rows), model.shapes, contexts)


def same_lists(ours, theirs):
    return all(
        np.array_equal(getattr(ours, name), getattr(theirs, name))
        for name in ("products", "scores", "sources", "causes")
    )


def test_the_model_is_the_same_whatever_the_row_order_and_thread_count(variant, monkeypatch):
    monkeypatch.setenv("ENDCAP_THREADS", "1")
    first = models.fit(*VARIANTS[variant], shop())
    monkeypatch.setenv("ENDCAP_THREADS", "3")
    shuffled = dataset_of(*(table.sample(fraction=1, shuffle=True, seed=1) for table in furnished_shop()))
    assert same_model(first, models.fit(*VARIANTS[variant], shuffled))


@pytest.mark.parametrize("count", [2, 7])
def test_slices_give_the_lists_of_the_whole(variant, count):
    model = fitted(variant)
    customers = customers_of(model)
    slices = [model.slice(shop().products.shard(index, count)) for index in range(count)]
    found = [path.search(Shelf(shapes), customers.stack, unowned(customers), 10, model.head.depth) for shapes in slices]
    assert same_lists(
        path.rank(model.head, customers, found, 10, unowned(customers)), path.recommend(model, customers, 10)
    )


def test_a_slice_with_no_products_finds_nothing(variant):
    model = fitted(variant)
    customers = customers_of(model)
    found = path.search(
        Shelf(model.slice(np.zeros(0, np.int32))), customers.stack, unowned(customers), 5, model.head.depth
    )
    assert (found.picks == top.NOTHING).all()


def test_saving_and_loading_changes_no_list(variant, tmp_path):
    model = fitted(variant)
    for name, content in (layout.head_files(model.head) | layout.shape_files(model.shapes)).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    loaded, before = Model(layout.read_head(tmp_path), layout.read_shapes(tmp_path)), customers_of(model)
    after = Customers.from_rows(loaded.head, [before.row(index) for index in range(len(before))], before.contexts)
    assert same_lists(path.recommend(loaded, after, 10), path.recommend(model, before, 10))


def test_a_customer_gets_the_same_list_alone_as_in_a_batch(variant):
    model = fitted(variant)
    batch = customers_of(model)
    together = path.recommend(model, batch, 10)
    for row in range(0, len(batch), 23):
        alone = Customers.of(model.head, batch.histories.take(np.array([row])), model.shapes, [batch.contexts[row]])
        assert path.recommend(model, alone, 10).products[0].tolist() == together.products[row].tolist()


@pytest.mark.parametrize("n", [1, 10, 1000])
def test_a_list_has_exactly_n_products_whenever_n_are_eligible(variant, n):
    model = fitted(variant)
    customers = customers_of(model)
    for row, products in enumerate(path.recommend(model, customers, n).products):
        owned = set(customers.histories.take(np.array([row])).events["product"])
        listed = products[products >= 0].tolist()
        assert len(listed) == len(set(listed) - owned) == min(n, len(shop().products) - len(owned))


def test_search_finds_the_best_of_the_scores_that_evaluation_sees(variant):
    model = fitted(variant)
    customers = customers_of(model)
    for name, shape in model.shapes.items():
        scores, owned = shape.scores(customers.queries[name]), customers.histories.owned
        scores[owned.to_scipy(scores.shape[1]).toarray() > 0] = -np.inf
        picks = top.best(model.shelf.search(Stack.of({name: customers.queries[name]}), owned, 5)[:, 0], 5)
        found = np.where(picks == top.NOTHING, 0, top.scores(picks))
        np.testing.assert_allclose(found, -np.sort(-scores)[:, :5], rtol=1e-4, atol=1e-6)


def test_accuracy_is_within_its_band(variant):
    """A generated customer has two aisles. A model that sees tastes must beat best sellers, and none may see ahead."""
    future = splits.by_time(shop(), 0.2)
    split = splits.Split.of(shop(), future.map(np.logical_not), future)
    truth = split.gathered().truth.to_scipy(len(shop().products)).toarray() > 0

    def precision(name, settings):
        lists = lists_of(models.fit(name, settings, split.past), split.past, shop().customers.find(split.customers), 10)
        return np.take_along_axis(truth, lists, axis=1).mean()

    impersonal = {"random": (0.1, 0.6), "popular": (1, 1), "trending": (0.5, 1.3), "context": (0.5, 1.3)}
    low, high = impersonal.get(VARIANTS[variant][0], (1.4, 4))
    assert low <= precision(*VARIANTS[variant]) / precision("popular", {}) <= high


@pytest.mark.parametrize("events", [1, 2, 12])
def test_a_tiny_shop_gets_finite_scores_and_full_lists(variant, events):
    log, catalogue = furnished_shop()
    tiny = dataset_of(log.drop_nulls("context").head(events), catalogue.head(5))
    model = models.fit(*VARIANTS[variant], tiny)
    lists = path.recommend(model, Customers.of(model.head, tiny.histories, model.shapes), 3)
    assert (lists.products >= 0).all()
    assert np.isfinite(lists.scores).all()


def test_settings_from_the_search_space_fit(variant):
    name, fixed = VARIANTS[variant]
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    for _ in range(2):
        trial = study.ask()
        models.ALGORITHMS[name].suggest(trial, shop())
        model = models.fit(name, trial.params | fixed, shop())
        assert all(np.isfinite(array).all() for shape in model.shapes.values() for array in shape.arrays().values())


def test_an_unknown_setting_is_refused(variant):
    with pytest.raises(InvalidInput, match="colour is unknown"):
        models.configured(VARIANTS[variant][0], {"colour": "red"})
