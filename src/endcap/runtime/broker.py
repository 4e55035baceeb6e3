"""A Redis URL in Celery's terms."""

from typing import Any, NamedTuple, Self
from urllib.parse import quote

from endcap.errors import InvalidInput
from endcap.runtime.channels import address
from endcap.store.redis_url import RedisUrl

_SECONDS = 10  # so that a worker leaves a primary that has gone silent


class Broker(NamedTuple):
    url: str
    certificates: dict[str, Any] | None
    options: dict[str, Any]

    @classmethod
    def at(cls, text: str) -> Self:
        url = RedisUrl.parse(text)
        if url.kind == "cluster":
            raise InvalidInput("the job queue cannot use Redis Cluster: set broker_url to one Redis, or to Sentinel")
        user, password = (quote(url.access()[part] or "", safe="") for part in ("username", "password"))
        login = f"{user}:{password}@" if user or password else ""
        if url.kind == "socket":
            return cls(f"redis+socket://{login}{url.name}", None, {})
        options: dict[str, Any] = {"socket_timeout": _SECONDS, "socket_connect_timeout": _SECONDS}
        if url.kind == "sentinel":
            options |= {"master_name": url.name, "sentinel_kwargs": url.sentinel_access() | options}
        scheme = "sentinel" if url.kind == "sentinel" else "redis"
        return cls(
            ";".join(f"{scheme}://{login}{address(*host)}/{url.db}" for host in url.hosts),
            url.certificates() if url.encrypted else None,
            options,
        )
