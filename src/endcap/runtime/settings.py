"""The one schema of settings: `endcap.toml`, overridden by ENDCAP_* environment variables."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from endcap import defaults, limits
from endcap.errors import InvalidInput, NotFound, validating

_REDIS_URL = r"^((rediss?|unix)://.+)?$"
NO_REDIS = "put valkey-server or redis-server on PATH for `endcap up`, or set ENDCAP_REDIS_URL"


def settings_file() -> Path:
    return Path(os.environ.get("ENDCAP_SETTINGS", "endcap.toml"))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ENDCAP_", env_nested_delimiter="__", extra="forbid", frozen=True)

    data: str = Field(defaults.DATA, min_length=1, description="The store: a directory or an s3:// URL.")
    tenant: str = Field(defaults.TENANT, pattern=limits.NAME, description="Starts every path and key.")
    threads: int = Field(0, ge=0, description="Compute threads. 0 takes every core within the container's quota.")

    trials: int = Field(defaults.TRIALS, ge=2, description="How many settings tuning tries.")
    keep_versions: int = Field(5, ge=1, description="Older versions are deleted, unless they are in use.")

    redis_url: str = Field("", pattern=_REDIS_URL, description="Without one, `endcap up` starts a private Redis.")
    redis_replicas: int = Field(0, ge=0, description="Replicas that must sync an event before it is acknowledged.")
    broker_url: str = Field("", pattern=_REDIS_URL, description="A Redis for Celery. By default, redis_url.")
    repeat_window_seconds: int = Field(3600, ge=1, description="How long Redis recognises a repeated event.")
    drain_seconds: float = Field(2.0, gt=0, description="How often events move from Redis into the lake.")
    redelivery_seconds: int = Field(120, ge=1, description="When the step of a lost worker is handed to another.")

    host: str = Field("127.0.0.1", description="The address that services listen on.")
    allow_unauthenticated: bool = Field(False, description="Needed to listen beyond loopback, open to anyone.")
    advertised_host: str = Field("", description="Where routers reach this shard. By default, host.")
    param_server: str = Field(f"127.0.0.1:{defaults.PORT + 4}", description="Where shards and routers find it.")
    deadline_seconds: float = Field(2.0, gt=0, description="The longest that a recommendation may take.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="For the services' logs.")

    weights: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = Field(
        defaults.WEIGHTS, description="What each type of event counts in training. Any other type counts as a view."
    )

    @property
    def broker(self) -> str:
        return self.broker_url or self.redis_url

    @field_validator("weights")
    @classmethod
    def _over_defaults(cls, weights: dict[str, float]) -> dict[str, float]:
        return defaults.WEIGHTS | {name.lower(): weight for name, weight in weights.items()}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        written = tomllib.loads(settings_file().read_text("utf-8-sig")) if settings_file().is_file() else {}
        return init_settings, env_settings, InitSettingsSource(settings_cls, written)


def load(**flags: Any) -> Settings:
    """The settings, under those of the command line's `flags` that were given."""
    if "ENDCAP_SETTINGS" in os.environ and not settings_file().is_file():
        raise NotFound(f"ENDCAP_SETTINGS names {settings_file()}, which is not a file")
    try:
        with validating(f"the settings ({settings_file()} and ENDCAP_* variables)"):
            settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeError, SettingsError) as error:
        raise InvalidInput(f"cannot read the settings ({settings_file()} and ENDCAP_* variables): {error}") from None
    if settings.threads:  # the kernels and Polars read their thread counts from the environment
        os.environ.update(dict.fromkeys(["ENDCAP_THREADS", "POLARS_MAX_THREADS"], str(settings.threads)))
    return settings
