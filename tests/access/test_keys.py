"""The folder of keys, its commands, and the guard that reads it."""

import asyncio
import hashlib
from pathlib import Path

import pytest

from endcap.errors import Forbidden, InvalidInput, NotFound, NotReady, Unauthenticated, Unavailable
from endcap.runtime import keys, ports
from endcap.runtime.guard import Guard
from endcap.runtime.settings import Settings
from tests.support import contents, endcap

FOLDER = Path("keys")
SECRET = "s" * 32


@pytest.fixture
def guard():
    keys.create(FOLDER, "shoes", "internal")
    return Guard(Settings(keys_dir="keys", tenants={"shoes": {}, "books": {}}))


def tenant_of(guard, key, role="write"):
    asyncio.run(guard.reread_keys())
    return guard.admit(role, [("authorization", f"Bearer {key}")]).tenant


def test_a_key_is_made_listed_and_revoked_and_only_its_hash_is_kept():
    Path("endcap.toml").write_text('keys_dir = "keys"')
    key = endcap("keys", "create", "--role", "write", "--name", "checkout", "--tenant", "shoes").out.strip()
    assert (FOLDER / "shoes.write.checkout").read_text() == f"sha256:{hashlib.sha256(key.encode()).hexdigest()}"
    assert not any(key.encode() in content for content in contents(".").values())
    assert {path.stat().st_mode & 0o077 for path in (FOLDER, *FOLDER.iterdir())} == {0}
    assert [each["role"] for each in endcap("keys", "list", "--json").json["keys"]] == ["internal", "write"]
    assert endcap("keys", "list", "--tenant", "books", "--json").json["keys"] == []
    assert "exists" in endcap("keys", "create", "--role", "write", "--name", "checkout", "--tenant", "shoes").err
    assert endcap("keys", "revoke", "shoes.write.checkout").code == 0
    (last,) = endcap("keys", "list", "--json").json["keys"]
    assert "the services need" in endcap("keys", "revoke", last["id"]).err


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["create", "--role", "admin"], "keys_dir"),
        (["create", "--dir", "keys", "--role", "root"], "recommend, write, admin"),
        (["create", "--dir", "keys", "--role", "admin", "--name", "../x"], "lowercase"),
        (["revoke", "--dir", "keys", "../endcap.toml"], "no such key"),
        (["list", "--dir", "keys"], "cannot read"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(arguments, naming):
    Path("endcap.toml").touch()
    assert naming in endcap("keys", *arguments).err
    assert list(Path().iterdir()) == [Path("endcap.toml")]


@pytest.mark.parametrize(
    "saved", [SECRET, f"{SECRET}\n", f"\ufeff{SECRET}\r\n", f"sha256:{keys.digest(SECRET).upper()}"]
)
def test_a_key_from_elsewhere_is_read_as_it_was_saved(guard, saved):
    (FOLDER / "books.write.vault").write_text(saved)
    assert tenant_of(guard, SECRET) == "books"


def test_a_secret_is_followed_as_a_kubelet_swaps_it(guard):
    for generation, secret in enumerate([SECRET, SECRET.upper()]):
        (FOLDER / f"..{generation}").mkdir()
        (FOLDER / f"..{generation}/books.write.a").write_text(secret)
        (FOLDER / "..new").symlink_to(f"..{generation}")
        (FOLDER / "..new").replace(FOLDER / "..data")
        if not generation:
            (FOLDER / "books.write.a").symlink_to("..data/books.write.a")
        assert tenant_of(guard, secret) == "books"
    with pytest.raises(Unauthenticated):
        tenant_of(guard, SECRET)
    assert keys.read(FOLDER)[1] == []


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        ({"books.write.a": ""}, ""),
        ({"books.write.a": "short"}, "short"),
        ({"books.internal.a": SECRET}, SECRET),
        ({"books.write.a~": SECRET}, SECRET),
        ({"books.write.a": SECRET, "shoes.write.a": SECRET}, SECRET),
        ({"internal.a": f"sha256:{keys.digest(SECRET)}"}, SECRET),
    ],
)
def test_a_file_that_is_no_key_admits_nobody_and_is_named_without_its_content(guard, files, sent):
    for name, content in files.items():
        (FOLDER / name).write_text(content)
    with pytest.raises(Unauthenticated):
        tenant_of(guard, sent)
    (fault,) = keys.read(FOLDER)[1]
    assert next(iter(files)) in fault
    assert SECRET not in fault


def test_a_stored_hash_is_no_key(guard):
    id, key = keys.create(FOLDER, "books", "write")
    for stored in ((FOLDER / id).read_text(), keys.digest(key)):
        with pytest.raises(Unauthenticated):
            tenant_of(guard, stored)


def test_the_last_keys_stand_while_the_folder_is_gone(guard):
    key = keys.create(FOLDER, "books", "write")[1]
    tenant_of(guard, key)
    FOLDER.rename("elsewhere")
    with pytest.raises(Unavailable):
        asyncio.run(guard.reread_keys())
    assert guard.admit("write", [("authorization", f"bearer {key}")]).tenant == "books"


def test_the_key_of_a_tenant_that_is_not_served_reaches_no_other(guard):
    with pytest.raises(NotFound):
        tenant_of(guard, keys.create(FOLDER, "toys", "admin")[1])


def test_an_rpc_without_a_role_is_closed_to_all(guard):
    with pytest.raises(Forbidden, match="closed"):
        tenant_of(guard, keys.internal(FOLDER)[0], "unspecified")
    with pytest.raises(Forbidden, match="closed"):
        Guard(Settings()).admit("unspecified", [])


def test_without_keys_the_header_names_the_tenant():
    guard = Guard(Settings(tenants={"shoes": {}, "books": {}}))
    assert guard.admit("admin", [("endcap-tenant", "books")]).tenant == "books"
    with pytest.raises(InvalidInput, match="--tenant"):
        guard.admit("admin", [])
    with pytest.raises(NotFound):
        guard.admit("admin", [("endcap-tenant", "../books")])


def test_services_do_not_start_without_their_own_key():
    FOLDER.mkdir()
    with pytest.raises(NotReady, match="--role internal"):
        Guard(Settings(keys_dir="keys"))


def test_doctor_says_how_a_deployment_is_guarded():
    assert "open to whoever can reach 127.0.0.1" in endcap("doctor").out
    Path("endcap.toml").write_text('keys_dir = "keys"')
    assert "endcap keys create" in endcap("doctor").out
    endcap("keys", "create", "--role", "admin")
    (FOLDER / "notes.txt").touch()
    assert endcap("doctor", "--json").json["access"]["detail"].startswith("2 keys; notes.txt is not named")


def test_a_copied_key_goes_on_working_and_a_tenant_called_internal_is_only_a_tenant(guard):
    (own,) = keys.internal(FOLDER)
    (FOLDER / "internal.copy").write_text(own)
    (FOLDER / "internal.write.a").write_text(SECRET)
    asyncio.run(guard.reread_keys())
    assert set(keys.internal(FOLDER)) == {own}
    assert (guard.key(f"Bearer {own}").role, guard.key(f"Bearer {SECRET}").role) == ("internal", "write")


def test_beyond_loopback_keys_need_tls_and_monitoring_stays_behind():
    with pytest.raises(InvalidInput, match="allow_plaintext"):
        ports.check(Settings(host="0.0.0.0", keys_dir="keys"), [])
    with pytest.raises(InvalidInput, match="allow_unauthenticated"):
        ports.check(Settings(host="0.0.0.0", tls_dir="tls"), [])
    closed = Settings(host="0.0.0.0", keys_dir="keys", tls_dir="tls")
    assert (ports.check(closed, []), closed.monitored_at) == ([], "127.0.0.1")
