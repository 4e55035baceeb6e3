import pytest

from endcap.errors import Corrupt
from endcap.runtime import transfer

FILES = {"a/large": bytes(range(256)) * 20_000, "empty": b"", "exact": bytes(transfer.CHUNK_BYTES)}


def test_files_larger_than_a_message_arrive_whole(tmp_path):
    chunks = list(transfer.send("v1", FILES.items()))
    assert max(chunk.ByteSize() for chunk in chunks) < 4 * 2**20 < len(FILES["a/large"])
    assert transfer.save(chunks, tmp_path / "model") == "v1"
    assert {name: (tmp_path / "model" / name).read_bytes() for name in FILES} == FILES


def test_a_lost_chunk_leaves_nothing_behind(tmp_path):
    with pytest.raises(Corrupt, match="a/large"):
        transfer.save(list(transfer.send("v1", FILES.items()))[1:], tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_file_cannot_land_outside_the_folder(tmp_path):
    with pytest.raises(Corrupt, match="outside"):
        transfer.receive(transfer.send("v1", [("../escaped", b"x")]), tmp_path / "model")
    assert not list(tmp_path.iterdir())
