"""One JSON object to a line on standard error, for our own logs and those of libraries."""

import logging
from typing import Any

import structlog

log: Any = structlog.get_logger("endcap")


def configure(service: str, level: str) -> None:
    stamps: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso", key="time")]
    structlog.configure(
        [structlog.stdlib.filter_by_level, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    rendering: list[Any] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        lambda logger, method, entry: {"service": service, **entry},
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=rendering, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("endcap").setLevel(level.upper())
    logging.captureWarnings(True)
