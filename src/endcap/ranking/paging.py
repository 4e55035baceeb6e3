"""A page token lists the products shown so far by the hashes of their ids, so it holds under any model version."""

import zlib
from base64 import b64decode, urlsafe_b64encode

import numpy as np

from endcap import limits
from endcap.compute import Array
from endcap.errors import InvalidInput

_LONGEST = 11 * limits.PAGED_PRODUCTS


def token(shown: Array) -> str:
    """Empty once paging has gone as deep as it may."""
    if len(shown) >= limits.PAGED_PRODUCTS:
        return ""
    content = shown.astype("<i8").tobytes()
    return urlsafe_b64encode(_checksum(content) + content).decode().rstrip("=")


def shown(token: str) -> Array:
    if not token:
        return np.zeros(0, np.int64)
    try:
        content = b64decode(token[:_LONGEST] + "=" * (-len(token) % 4), b"-_", validate=True)
        if len(content) > 4 and content[:4] == _checksum(content[4:]):
            return np.frombuffer(content, "<i8", offset=4)
    except ValueError:
        pass
    raise InvalidInput("page_token is not the next_page_token of a response")


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
