"""One JSON object to a line on standard error, for our own logs and those of libraries.

The message of an unexpected exception may quote a request, and so a customer's id. It is left out, except at the
level `debug`.
"""

import logging
import traceback
from contextvars import ContextVar
from typing import Any

import structlog

from endcap.errors import EndcapError

log: Any = structlog.get_logger("endcap")
tenant: ContextVar[str] = ContextVar("tenant", default="")
"""Whom the current task or thread works for."""
_SAFE = (EndcapError, OSError, MemoryError, ImportError)


def cause(error: BaseException) -> str:
    """What a log may say of a failure."""
    return _message(error) or type(error).__name__


def _message(error: BaseException) -> str:
    told = isinstance(error, _SAFE) or logging.getLogger("endcap").isEnabledFor(logging.DEBUG)
    return str(error) if told else ""


def configure(service: str, level: str) -> None:
    stamps: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso", key="time")]
    structlog.configure(
        [structlog.stdlib.filter_by_level, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    rendering: list[Any] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        lambda logger, method, entry: {
            "service": service,
            **({"tenant": tenant.get()} if tenant.get() else {}),
            **entry,
        },
        structlog.processors.ExceptionRenderer(lambda details: _traceback(details[1])),
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=rendering, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("endcap").setLevel(level.upper())
    # gRPC reports each answer whose caller has just gone as an error, which would flood the log of a busy server.
    logging.getLogger("grpc._cython.cygrpc").addFilter(lambda record: "ExecuteBatchError" not in record.getMessage())
    logging.captureWarnings(True)


def _traceback(error: BaseException) -> str:
    before = f"{_traceback(error.__cause__)}\n\n" if error.__cause__ else ""
    return f"{before}{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}: {_message(error)}"
