import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import contents

ORDERS = "Buyer,Thing,Gift,Date\nada,p,x,2024-01-31\nbo,q,y,2024-03-01\nbo,r,z,bo@example.com\n"
MAP = ("--map", "customer_id=buyer", "--map", "product_id=Thing")


def test_the_summary_says_what_happened_without_any_email_address(shop):
    outcome = shop.run("events", shop.write("orders.csv", ORDERS), *MAP)
    (rejects,) = Path().glob("endcap-rejected-*.csv")
    assert outcome.out.splitlines() == [
        "Columns: customer_id=Buyer, product_id=Thing, timestamp=Date",
        "Read 3 rows: 2 added, 0 already known, 0 skipped, 1 rejected.",
        "  1 rejected: timestamp must be a time such as 2024-01-31 14:05:00, or seconds since 1970"
        " (orders.csv, line 4: '<email>')",
        "Dates: 2024-01-31 00:00 to 2024-03-01 00:00 UTC",
        f"The rejected rows are in {rejects}.",
        f"To undo: endcap import undo {shop.store.lake.imports()['import_id'].item()}",
    ]


def test_a_dry_run_gives_the_same_summary_and_writes_nothing(shop, tmp_path):
    shop.add("customer_id,product_id,timestamp\nada,p,2024-01-31\n", name="earlier.csv")
    shop.write("orders.csv", ORDERS)
    before = contents(tmp_path)
    dry = shop.add(ORDERS, *MAP, "--dry-run")
    assert contents(tmp_path) == before
    assert (dry["added"], dry["already_known"]) == (1, 1)
    assert dry == shop.add(ORDERS, *MAP) | {"import_id": None, "rejects_file": None}


def test_a_mapping_is_remembered_for_its_source_only(shop):
    shop.add(ORDERS, *MAP)
    assert shop.add(ORDERS + "cy,p,x,\n")["added"] == 1
    assert shop.add(ORDERS, "--map", "timestamp=")["mappings"] == [{"customer_id": "Buyer", "product_id": "Thing"}]
    assert "--map product_id=" in shop.refusal(ORDERS, name="other.csv")


def test_a_mistaken_import_is_undone_with_its_mapping(shop):
    shop.add("customer_id,product_id\ncy,p\n", name="earlier.csv")
    wrong = shop.add(ORDERS, *MAP[:3], "product_id=Gift")["import_id"]
    newest = shop.run("list", "--json").json["imports"][-1]
    assert newest == {"import_id": wrong, "kind": "events", "rows": 2, "source": str(Path("orders.csv").absolute())}
    assert shop.run("undo", wrong, "--json").json["removed"] == 2
    assert shop.events("customer_id", "product_id") == [("cy", "p")]
    assert "--map product_id=" in shop.refusal(ORDERS)
    assert "there is no import" in shop.run("undo", wrong).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--map", "Buyer"], "such as customer_id=Buyer"),
        (["--map", "Buyer=customer_id"], "no field 'Buyer'"),
        (["--map", "customer_id=Seller"], "no column 'Seller'"),
        (["--encoding", "rot13"], "is not an encoding"),
        (["--table", "orders"], "need a database URL"),
        (["--every", "often"], "--every takes"),
    ],
)
def test_a_wrong_option_is_explained(shop, options, cause):
    assert cause in shop.refusal(ORDERS, *options)


KILLED = """
import os, signal, sys
from endcap.cli.main import main
from endcap.store.parts import Parts
from endcap.store.table import Table

owner, name = {"file": (Parts, "write"), "commit": (Table, "_commit")}[sys.argv.pop()]
step = getattr(owner, name)
setattr(owner, name, lambda *args: (step(*args), os.kill(os.getpid(), signal.SIGKILL)))
main()
"""


@pytest.mark.parametrize(("after", "kept"), [("file", 0), ("commit", 2)])
def test_a_killed_import_leaves_all_or_nothing_and_can_be_run_again(shop, after, kept):
    shop.write("orders.csv", ORDERS)
    command = [sys.executable, "-c", KILLED, "import", "events", "orders.csv", *MAP, "--data", shop.store.url, after]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert len(shop.events("key")) == kept
    assert shop.add(ORDERS, *MAP)["added"] == 2 - kept
