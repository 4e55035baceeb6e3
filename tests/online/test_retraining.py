from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from endcap.errors import InvalidInput
from endcap.online import retraining
from endcap.online.settings import Online, Retraining, next_time
from endcap.runtime.jobs import Jobs
from endcap.runtime.settings import Settings, load
from endcap.store.served import HitRate
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from endcap_trainer.beat import Beat
from tests.support import events, publish, until

QUICK = Recipe(model="popular", tune=False)


def due(store, days_later=0, **plan):
    return retraining.due(store, "main", Retraining(**plan), Online(), datetime.now(UTC) + timedelta(days_later))


def begin(store, cause):
    store.runs.record(Job.new(store, QUICK, "main", cause).report("running"))


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("0 3 * * *", "2025-01-02 03:00"), ("*/20  * * * *", "2025-01-01 03:20"), ("30 1 * * sun", "2025-01-05 01:30")],
)
def test_a_schedule_reads_as_in_a_crontab(schedule, expected):
    assert next_time(schedule, datetime(2025, 1, 1, 3, 0, 5, tzinfo=UTC)) == datetime.fromisoformat(f"{expected}Z")


def test_a_missed_time_is_made_up_but_not_while_a_rollback_holds(shop_store):
    assert due(shop_store, 9, schedule="0 3 * * *") is None  # there is no recipe to use again
    for _ in range(2):
        publish(shop_store, model="popular")
    assert (due(shop_store, schedule="0 3 1 1 *"), due(shop_store, 9, schedule="0 3 * * *")) == (None, "schedule")
    shop_store.roll_back("main")
    assert due(shop_store, 9, schedule="0 3 * * *") is None
    shop_store.release("main")
    assert due(shop_store, 9, schedule="0 3 * * *") == "schedule"


def test_events_count_from_the_last_run_even_if_it_published_nothing(shop_store):
    publish(shop_store, model="popular")
    shop_store.lake.import_events(events(*({"customer_id": "new", "product_id": name} for name in "abc")))
    assert (due(shop_store, after_events=4), due(shop_store, after_events=3)) == (None, "events")
    begin(shop_store, "events")
    assert due(shop_store, after_events=3) is None


def test_drift_must_be_large_beyond_chance_and_of_the_live_version_and_is_acted_on_once(shop_store):
    def after(**measured):
        rate = {"version": version, "recent": 0.2, "earlier": 0.4, "margin": 0.05, "customers": 900} | measured
        shop_store.served.record({"main": HitRate(**rate)})
        return due(shop_store, drift=0.2)

    version = publish(shop_store, model="popular")
    assert [after(recent=0.34), after(margin=0.3), after(margin=None), after(version="old")] == [None] * 4
    assert after() == "drift"
    begin(shop_store, "drift")
    assert (due(shop_store, drift=0.2), due(shop_store, 1, drift=0.2)) == (None, "drift")


def test_an_alias_keeps_the_recipe_that_was_asked_for_unless_the_settings_name_one(shop_store):
    asked = Recipe(model="als", settings={"factors": 8}, trials=2)
    for _ in range(2):  # the second reuses every tuned setting
        Run(shop_store, Job.new(shop_store, asked, "main")).publish()
    usual = Recipe(trials=2)
    assert retraining.recipe(shop_store, "main", Retraining(drift=0.1), usual) == asked
    assert retraining.recipe(shop_store, "main", Retraining(drift=0.1, model="knn"), usual).model == "knn"


def test_only_one_beat_sends_ticks_and_another_takes_over(redis_server, redis):
    first, second = (Beat(Jobs(Settings(redis_url=redis_server[0])), 0.1) for _ in range(2))
    until(lambda: first.beat() or redis.llen("default:celery:trainer"))
    second.beat()
    assert redis.llen("default:celery:trainer") == 1
    redis.delete("default:beat")  # as when the lease of a killed trainer lapses
    second.beat()
    first.beat()
    assert redis.llen("default:celery:trainer") == 2


@pytest.mark.parametrize(
    ("lines", "naming"),
    [
        ('schedule = "daily"', "0 3"),
        ('schedule = "0 25 * * *"', "25"),
        ('schedule = "0 0 31 2 *"', "schedule"),
        ('model = "als"', "set schedule"),
        ("drift = 20", "less than 1"),
        ("drift = 0.2\ntune = false", "name one"),
    ],
)
def test_a_mistake_in_the_settings_is_named(lines, naming):
    Path("endcap.toml").write_text(f"[retraining.main]\n{lines}")
    with pytest.raises(InvalidInput, match=naming):
        load()
