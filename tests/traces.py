"""Search every byte that Endcap keeps, decompressed."""

import io
from pathlib import Path

import pyarrow.parquet as pq

from endcap.store import live


def in_files(folder, *ids):
    """The files below a folder whose name or contents have any of the ids."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)) for path in files if _has(bytes(path) + _opened(path), ids)}


def in_redis(client, *ids):
    """The same for keys. From now on this Redis does not compress its files either."""
    found = set()
    for server in live.primaries(client):
        server.config_set("rdbcompression", "no")
        found |= {key.decode() for key in server.scan_iter() if _has(key + (server.dump(key) or b""), ids)}
    return found


def _has(content, ids):
    return any(name.encode() in content for name in ids)


def _opened(path):
    try:
        content = path.read_bytes()
    except FileNotFoundError:  # running services tidy up
        return b""
    is_parquet = len(content) > 8 and content[:4] == content[-4:] == b"PAR1"
    return content + repr(pq.read_table(io.BytesIO(content)).to_pylist()).encode() if is_parquet else content
