"""A URL that says all there is to say about reaching one Redis. docs/redis.md gives its forms."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from endcap.errors import InvalidInput

_FORM = re.compile(
    r"(?:redis(?P<tls>s)?(?:\+(?P<kind>sentinel|cluster))?|(?P<unix>unix))://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?"
)
_PATHS = {"server": r"/?(?P<db>\d*)", "sentinel": r"/(?P<name>[^/]+)/?(?P<db>\d*)", "cluster": r"/?(?P<db>0?)"}
_EXAMPLES = {
    "server": "redis://HOST:6379/0",
    "sentinel": "redis+sentinel://HOST:26379,HOST:26379/NAME",
    "cluster": "redis+cluster://HOST:6379,HOST:6379",
    "socket": "unix:///run/redis.sock",
}
_FILES = {"ca_file": "ssl_ca_certs", "cert_file": "ssl_certfile", "key_file": "ssl_keyfile"}
_OPTIONS = (*_FILES, "password_file", "password_env", "sentinel_password_file", "sentinel_password_env")


@dataclass(frozen=True)
class RedisUrl:
    kind: str
    """`server`, `socket`, `sentinel` or `cluster`."""
    hosts: list[tuple[str, int]]
    name: str
    """The socket's path, or the name under which the sentinels know the primary."""
    db: int
    encrypted: bool
    _user: str
    _options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """This reads no file or variable, so a process that needs no Redis need not be given its secrets."""
        if not (form := _FORM.fullmatch(url)):
            raise InvalidInput(f"a Redis URL looks like {' or '.join(_EXAMPLES.values())}, with rediss for TLS")
        kind = "socket" if form["unix"] else form["kind"] or "server"
        try:
            hosts, name, db = _place(kind, form["hosts"], unquote(form["path"]))
        except ValueError:
            raise InvalidInput(f"such a Redis URL looks like {_EXAMPLES[kind]}; percent-encode a password") from None
        options = dict(parse_qsl(form["query"] or "", keep_blank_values=True))
        if options.keys() - _OPTIONS:
            raise InvalidInput(f"a Redis URL's only options are {', '.join(_OPTIONS)}")
        if options.keys() & _FILES and not form["tls"]:
            raise InvalidInput("a Redis URL that names a certificate must start with rediss, or nothing is encrypted")
        options["password"] = unquote(form["password"] or "")
        return cls(kind, hosts, name, db, bool(form["tls"]), unquote(form["user"] or ""), options)

    @property
    def fails_over(self) -> bool:
        return self.kind in ("sentinel", "cluster")

    def certificates(self) -> dict[str, Any]:
        """As redis-py takes them. The server's is always checked, with its host name."""
        files = {ours: self._options[ours] for ours in _FILES if ours in self._options}
        for option in files:
            self._read(option)
        return {"ssl_cert_reqs": "required", **{_FILES[option]: path for option, path in files.items()}}

    def access(self) -> dict[str, Any]:
        """What redis-py needs to be let in by a server."""
        return {"username": self._user or None, "password": self._secret("password"), **self._tls()}

    def sentinel_access(self) -> dict[str, Any]:
        return {"password": self._secret("sentinel_password"), **self._tls()}

    def _tls(self) -> dict[str, Any]:
        return {"ssl": True, **self.certificates()} if self.encrypted else {}

    def _secret(self, name: str) -> str | None:
        if f"{name}_file" in self._options:
            return self._read(f"{name}_file").rstrip("\r\n")
        if (variable := self._options.get(f"{name}_env")) is None:
            return self._options.get(name) or None
        if not os.environ.get(variable):
            raise InvalidInput(f"the Redis URL's {name}_env must name an environment variable that is set")
        return os.environ[variable]

    def _read(self, option: str) -> str:
        try:
            return Path(self._options[option]).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InvalidInput(f"cannot read the Redis URL's {option} as text: {error}") from None


def _place(kind: str, hosts: str, path: str) -> tuple[list[tuple[str, int]], str, int]:
    if kind == "socket" and path and not hosts:
        return [], path, 0
    parts = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
    named = re.fullmatch(_PATHS[kind], path) if kind in _PATHS else None
    if not (named and all(part.hostname for part in parts)) or (kind == "server" and len(parts) > 1):
        raise ValueError
    port = 26379 if kind == "sentinel" else 6379
    addresses = [(str(part.hostname), part.port or port) for part in parts]
    return addresses, named.groupdict().get("name", ""), int(named["db"] or 0)
