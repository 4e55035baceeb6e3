import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from endcap import notebook
from endcap.store.store import Store
from tests.support import endcap, filled

ALS = ["--model", "als", "--set", "factors=12"]


@pytest.fixture(scope="module")
def store(tmp_path_factory, small_shop):
    return filled(Store(str(tmp_path_factory.mktemp("store"))), *small_shop)


@pytest.fixture
def evaluate(store):
    return lambda *flags: endcap("evaluate", "--data", store.url, *flags)


def test_the_table_has_the_scores_the_groups_and_a_verdict_and_nothing_is_published(evaluate, store):
    found = evaluate(*ALS, "--no-tune", "--json").json["als"]
    lines = evaluate(*ALS, "--no-tune").out.splitlines()
    ndcg = next(line for line in lines if line.startswith("NDCG@10")).split()
    assert ndcg[1::2] == [f"{found[side]['ndcg']:.4f}" for side in ("scores", "best_sellers")]
    assert any(line.startswith("11–30") for line in lines)
    assert lines[-1].startswith("als clearly beats best sellers")
    assert not store.promotions.aliases()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--split customer --share 0.2 --sample 50", {"holdout": {"split": "customer", "share": 0.2, "sample": 50}}),
        ("--replay 2 -k 5", {"holdout": {"replay": 2}, "k": 5}),
        ("--since 2023-06-01 --min-customers 9", {"prefilter": {"since": "2023-06-01", "min_customers": 9}}),
        ("--metric auc --seconds 1e-9", {"metric": "auc", "seconds": 1e-9}),
    ],
)
def test_flags_do_what_the_python_options_do(evaluate, small_shop, flags, options):
    found = evaluate(*ALS, "--trials", 2, *flags.split(), "--json").json["als"]
    expected = notebook.evaluate(*small_shop, models="als", settings={"factors": 12}, trials=2, **options)
    assert found.items() >= expected.evaluation("als").model_dump().items()
    assert [trial["spread"] for trial in found["trials"]] == [t.spread for t in expected.entries["als"].trials]


def test_a_setting_goes_to_the_models_that_have_it_unless_it_names_one(evaluate):
    flags = "--model a=als --model b=als --model popular --set b.iterations=1 --set iterations=2 --grid factors=2,4"
    found = evaluate(*flags.split(), "--json").json
    tried = {
        name: [(t["settings"]["iterations"], t["settings"]["factors"]) for t in found[name]["trials"]] for name in found
    }
    assert tried == {"a": [(2, 2), (2, 4)], "b": [(1, 2), (1, 4)], "popular": []}


def test_it_writes_a_report_and_frames(evaluate):
    found = evaluate("--model", "popular", "--report", "r.html", "--frames", "frames", "--json").json["popular"]
    assert "Product 0 of aisle0" in Path("r.html").read_text(encoding="utf-8")
    customers = pl.read_parquet("frames/customers.parquet").filter(model="popular")
    assert (len(customers), customers["auc"].mean()) == pytest.approx((found["customers"], found["scores"]["auc"]))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model magic", "no model called 'magic'"),
        ("--model als --model als", "entered twice"),
        ("--model $x$=als", "label must be"),
        ("--model als --set colour=red", "colour is unknown"),
        ("--model als --set other.factors=2", "not one of the models"),
        ("--model als --grid factors", "--grid takes"),
        ("--model als --grid factors=2,many", "factors"),
        ("--model als --grid factors=2 --set factors=3", "both fixed and in the grid"),
        ("--model als --grid factors=2 --no-tune", "turn tuning on"),
        ("--metric luck", "no metric called 'luck'"),
        ("--split diagonal", "choose from time, customer, random"),
        ("--share 0.5", "share"),
        ("-k 0", "k: "),
        ("--split random --replay 2", "needs the time split"),
        ("--since 2030-01-01", "no events are left"),
        ("--report missing/r.html", "no folder missing"),
    ],
)
def test_a_wrong_flag_is_named(evaluate, flags, words):
    outcome = evaluate(*flags.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err


def test_too_little_data_says_what_to_do(evaluate):
    assert "hold back a larger share" in evaluate("--share", 0.001).err
    assert "endcap import events" in endcap("evaluate", "--data", "empty").err


def test_help_and_stored_results_import_nothing_heavy():
    code = "import sys, endcap.cli.main, endcap.evaluation.results; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "polars", "scipy", "numba", "matplotlib", "jinja2", "optuna"} & set(loaded)


def test_a_grid_can_leave_a_setting_unset(evaluate):
    trials = evaluate(*ALS, "--grid", "half_life_days=null,30", "--json").json["als"]["trials"]
    assert [trial["settings"]["half_life_days"] for trial in trials] == [None, 30]
