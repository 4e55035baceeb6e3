"""A table or a query of MySQL, PostgreSQL or SQLite as a `Sheet`, whole or from a watermark on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from endcap.data.columns import masked
from endcap.data.importing.options import Options
from endcap.data.importing.sheet import BATCH_ROWS, Sheet, column_names, text_batch
from endcap.errors import InvalidInput, NotFound, Unavailable

_INSTALL = 'importing from a database needs the sql extra: run `pip install ".[sql]"` in your clone of Endcap'
try:
    import sqlalchemy as sa
except ImportError:
    raise InvalidInput(_INSTALL) from None

OVERLAP_ROWS = 1_000
"""How many of the newest rows the next import reads again."""
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "sqlite": "sqlite",
}


@dataclass(frozen=True)
class Watermark:
    column: str
    value: int | float | str
    below: int
    """How many rows were below `value`. If that changes, a row came late, and everything is read again."""


class Database:
    def __init__(self, url: str, options: Options) -> None:
        address = _address(url)
        if (options.table is None) == (options.query is None):
            raise InvalidInput("say what to read from the database with either --table NAME or --query SQL")
        try:
            self._engine = sa.create_engine(address, poolclass=sa.NullPool)
        except ImportError:
            raise InvalidInput(_INSTALL) from None
        self._quote = self._engine.dialect.identifier_preparer.quote
        table = ".".join(map(self._quote, (options.table or "").split(".")))
        self._rows = (f"({options.query.strip().rstrip(';')}\n) AS source" if options.query else table).replace(
            ":", r"\:"
        )
        shown = sa.URL.create(address.get_backend_name(), None, None, address.host, address.port, address.database)
        self.name = f"{shown} {options.table or 'query'}"
        """Without the credentials."""
        with self._run(f"SELECT * FROM {self._rows} LIMIT 0") as result:
            self._spelled = dict(zip(column_names(result.keys()), result.keys(), strict=True))
        self.columns = list(self._spelled)

    def sheet(self, since: Watermark | None = None, together: Sequence[str] = ()) -> Sheet:
        """The rows from `since` on, and those that share the first of their `together` columns that is not null.

        Identical lines are told apart by counting them, so an order has to be read whole.
        """
        statement, values = f"SELECT * FROM {self._rows}", {}
        if since and self._count_below(since.column, since.value) == since.below:
            mark, shared = self._column(since.column), [self._column(name) for name in together]
            new = f"({mark} >= :mark OR {mark} IS NULL)"
            conditions = [new]
            for place, column in enumerate(shared):
                unset = "".join(f"{earlier} IS NULL AND " for earlier in shared[:place])
                conditions.append(f"({unset}{column} IN (SELECT {column} FROM {self._rows} WHERE {new}))")
            statement, values = f"{statement} WHERE {' OR '.join(conditions)}", {"mark": since.value}

        def batches() -> Iterator[pl.DataFrame]:
            with self._run(statement, **values) as result:
                for number, rows in enumerate(result.partitions(BATCH_ROWS)):
                    yield text_batch(self.columns, rows, 1 + number * BATCH_ROWS)

        return Sheet(self.name, self.columns, batches)

    def watermark(self, name: str) -> Watermark | None:
        """Where the next import can start. Take it before reading, so that no row falls between the two."""
        column = self._column(name)
        newest = f"SELECT {column} FROM {self._rows} WHERE {column} IS NOT NULL ORDER BY {column} DESC"
        with self._run(f"{newest} LIMIT 1 OFFSET {OVERLAP_ROWS}") as result:
            if (value := result.scalar()) is None:
                return None
        value = value if isinstance(value, int | float) else str(value)
        return Watermark(name, value, self._count_below(name, value))

    def _count_below(self, name: str, value: object) -> int:
        with self._run(f"SELECT COUNT(*) FROM {self._rows} WHERE {self._column(name)} < :mark", mark=value) as result:
            return int(result.scalar_one())

    def _column(self, name: str) -> str:
        if name not in self._spelled:
            raise InvalidInput(f"--watermark names no column: {name!r} is not among {', '.join(self.columns)}")
        return self._quote(self._spelled[name]).replace(":", r"\:")

    @contextmanager
    def _run(self, statement: str, **values: object) -> Iterator[sa.CursorResult[Any]]:
        """In a transaction that is never committed. Values go untyped, for the server to read as their column's."""
        bound = sa.text(statement).bindparams(*(sa.bindparam(n, v, sa.types.NullType()) for n, v in values.items()))
        connected = False
        try:
            with self._engine.connect() as connection:
                connected = True
                with connection.execution_options(stream_results=True).execute(bound) as result:
                    yield result
        except sa.exc.DBAPIError as error:
            cause = masked(str(error.orig).partition("\n")[0])
            if not connected or error.connection_invalidated:
                raise Unavailable(f"cannot reach {self.name}: {cause}") from None
            raise InvalidInput(f"the database refuses the query: {cause}") from None


def _address(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
        address = address.set(drivername=_DRIVERS[address.get_backend_name()])
    except (sa.exc.ArgumentError, KeyError, ValueError):
        example = "postgresql://USER:PASSWORD@HOST/DATABASE, mysql://… or sqlite:///FILE"
        raise InvalidInput(f"a source is a path, an s3:// URL or a database URL such as {example}") from None
    if "@" in (address.host or ""):
        raise InvalidInput("write an @ in the database's password as %40")
    if address.drivername != "sqlite":
        return address.update_query_dict({"connect_timeout": "10", **address.query})
    if not (path := Path(address.database or "").absolute()).is_file():  # connecting would create it
        raise NotFound(f"there is no SQLite file at {path}")
    return address.set(database=str(path))
