import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from endcap.errors import Corrupt, NotFound, NotReady
from endcap.store.published import Published
from endcap.store.store import Store
from tests.support import publish


def test_a_rollback_returns_through_the_versions_that_were_promoted(shop_store):
    first, second, third = (publish(shop_store, model="popular") for _ in range(3))
    shop_store.promote(first, "main")
    assert [shop_store.roll_back("main"), shop_store.roll_back("main")] == [third, second]
    with pytest.raises(NotReady, match="no earlier version"):
        shop_store.roll_back("main")
    assert shop_store.promoted("main").version == second


def test_concurrent_promotions_are_all_recorded(store):
    def promote(number):
        Store(store.url).promotions.change("main", lambda before: before.to(f"v{number}"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(promote, range(40)))
    assert sorted(store.promotions.versions("main")) == sorted(f"v{number}" for number in range(40))


def test_pruning_spares_what_is_promoted_or_in_use(shop_store):
    other = publish(shop_store, "other", "popular")
    versions = [publish(shop_store, model="popular") for _ in range(5)]
    Store(shop_store.url).spare({versions[0], versions[-1]})
    shop_store.prune(keep=1)
    assert shop_store.versions.location.children() == sorted([other, versions[0], *versions[-2:]])


def test_a_half_written_version_is_invisible_and_is_deleted_once_it_is_old(store):
    (store.versions.location / "half").write("head/head.json", b"{}")
    with pytest.raises(NotFound):
        store.promote("half", "main")
    store.prune(keep=1)
    assert (store.versions.all(), store.versions.location.children()) == ([], ["half"])
    os.utime(store.versions.location.folder / "half/head/head.json", (0, 0))
    store.prune(keep=1)
    assert store.versions.location.children() == []


@pytest.mark.parametrize("name", ["shapes/als/factors/vectors.npy", "head/products.parquet", "customers/00000.parquet"])
def test_a_flipped_bit_is_noticed(shop_store, name):
    path = shop_store.versions.location.folder / publish(shop_store) / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(Corrupt, match=name):
        list(Published(shop_store, shop_store.promoted("main")).recommendations(None, 10))
    with pytest.raises(Corrupt, match=name):
        shop_store.promote(shop_store.promoted("main").version, "other")
    publish(shop_store, model="popular")
    with pytest.raises(Corrupt, match=name):
        shop_store.roll_back("main")


def test_one_damaged_manifest_does_not_hide_the_other_versions(shop_store):
    damaged, sound = (publish(shop_store, model="popular") for _ in range(2))
    (shop_store.versions.location / damaged).write("manifest.json", b"{")
    assert [manifest.version for manifest in shop_store.versions.all()] == [sound]
    with pytest.raises(Corrupt):
        shop_store.promote(damaged, "main")


def test_a_newer_format_is_refused(shop_store):
    folder = shop_store.versions.location / publish(shop_store, model="popular")
    folder.write("manifest.json", json.dumps(json.loads(folder.read("manifest.json")) | {"format": 2}).encode())
    with pytest.raises(NotReady, match="newer Endcap"):
        shop_store.promoted("main")


def test_tenants_do_not_see_each_other(shop_store):
    publish(shop_store, model="popular")
    other = Store(shop_store.url, "other")
    assert (other.versions.all(), other.lake.counts().events) == ([], 0)
