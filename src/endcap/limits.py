"""The stated limits on what callers send. docs/api.md lists them for users."""

import re
from collections.abc import Mapping

from endcap.errors import InvalidInput

NAME = r"^[a-z0-9][a-z0-9_-]{0,62}$"
ID_LENGTH = 256
TEXT_LENGTH = 100_000
ROW_BYTES = 4 * 2**20
"""One row of an imported text file."""
LIST_LENGTH = 1_000
PAGED_PRODUCTS = 5_000
NAMED_PRODUCTS = 1_000
"""The current products of a request, a list to rerank, or the pairs to score."""
PAGE_LISTS = 20
LABEL_LENGTH = 1_000
"""A category, brand or tag in a filter."""
FILTER_LABELS = 1_000
FILTER_IDS = 10_000
VARIANTS = 10
"""In one experiment, with the control."""
BATCH_SIZE = 10_000
PARTITIONS = 1024
"""Products hash into this many partitions, which are dealt out to the shards."""
HISTORY_LENGTH = 20_000
"""A customer's newest events that a model version keeps."""
RECENT_LENGTH = 2_000
"""A customer's newest events that Redis keeps on top of those."""
VISITOR_LENGTH = 200
"""A visitor's newest events and sign-ins that Redis keeps."""
RECENT_SECONDS = 30 * 86_400
"""How long Redis keeps either after the last."""
SEEN_EVENTS = 1_600_000
"""The newest events whose repeats Redis recognises. The lake recognises them all."""


def check_list_length(n: int) -> None:
    if not 1 <= n <= LIST_LENGTH:
        raise InvalidInput(f"n must be from 1 to {LIST_LENGTH:,}, not {n}")


def check_count(field: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        raise InvalidInput(f"{field} must have from {least} to {most:,} entries, not {count:,}")


def check_name(field: str, value: str) -> None:
    """Names go into paths and keys as they are."""
    if not re.fullmatch(NAME, value):
        raise InvalidInput(f"{field} must be 1 to 63 lowercase letters, digits, '-' or '_', not {value!r:.80}")


def check_slice(index: int, count: int) -> None:
    if not 0 <= index < count <= PARTITIONS:
        raise InvalidInput(f"a shard needs 0 <= index < count <= {PARTITIONS}, not index {index} and count {count}")


def check_address(address: str) -> None:
    """Routers dial it, and gRPC would take a name such as `unix:` for a path."""
    if not re.fullmatch(r"(?!(?i:unix|unix-abstract|vsock|xds):)([\w.-]{1,253}|\[[\w:.%]+\]):[0-9]{1,5}", address):
        raise InvalidInput("a shard's address must be HOST:PORT")


def check_context(context: Mapping[str, str]) -> None:
    if sum(len(key) + len(value) for key, value in context.items()) > TEXT_LENGTH:
        raise InvalidInput(f"context is longer than {TEXT_LENGTH:,} characters")


def check_id(field: str, value: str) -> None:
    if len(value) > ID_LENGTH:
        raise InvalidInput(f"{field} is longer than {ID_LENGTH} characters")
    if not is_text(value):
        raise InvalidInput(f"{field} is not valid text")


def is_text(value: str) -> bool:
    """Python holds the bytes of an argument that is not UTF-8 as lone surrogates."""
    return not re.search("[\ud800-\udfff]", value)
