"""The one schema of settings: `endcap.toml`, overridden by ENDCAP_* environment variables."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from endcap import defaults, limits
from endcap.errors import InvalidInput, NotFound, validating
from endcap.online.settings import Online, Retraining
from endcap.ranking.placements import Placements
from endcap.spark.settings import SparkSettings
from endcap.store.redis_url import RedisUrl

_COMMON = (
    r"_.*|data|tenants?|threads|(redis|broker|allow|tls|keys|require)_.*|.*host|param_server|handover_.*|log_level"
)
"""The settings of a whole process, which a tenant cannot have its own of."""

NO_REDIS = "put valkey-server or redis-server on PATH for `endcap up`, or set ENDCAP_REDIS_URL"


def settings_file() -> Path:
    return Path(os.environ.get("ENDCAP_SETTINGS", "endcap.toml"))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ENDCAP_", env_nested_delimiter="__", extra="forbid", frozen=True)

    data: str = Field(defaults.DATA, min_length=1, description="The store: a directory or an s3:// URL.")
    tenant: str = Field(defaults.TENANT, pattern=limits.NAME, description="The shop that commands work on.")
    tenants: dict[Annotated[str, Field(pattern=limits.NAME)], dict[str, Any]] = Field(
        {}, description="The shops to serve, each with the settings in which it differs. By default, only `tenant`."
    )
    rate_limits: dict[Literal["recommend", "write"], Annotated[float, Field(ge=0)]] = Field(
        {}, description="The calls a second that each replica takes from a tenant, such as { recommend = 500 }."
    )
    threads: int = Field(0, ge=0, description="Compute threads. 0 takes every core within the container's quota.")

    trials: int = Field(defaults.TRIALS, ge=2, description="How many settings tuning tries.")
    keep_versions: int = Field(5, ge=1, description="Older versions are deleted, unless they are in use.")

    redis_url: str = Field("", description="Without one, `endcap up` starts a private Redis.")
    redis_replicas: int = Field(0, ge=0, description="Replicas that must sync an event; 1 with Sentinel or Cluster.")
    broker_url: str = Field("", description="A Redis for Celery. By default, redis_url.")
    repeat_window_seconds: int = Field(3600, ge=1, description="How long Redis recognises a repeated event.")
    drain_seconds: float = Field(2.0, gt=0, description="How often events move from Redis into the lake.")
    undrained_limit: int = Field(defaults.UNDRAINED, ge=1, description="Writes are refused while so many events wait.")
    redelivery_seconds: int = Field(120, ge=1, description="When the step of a lost worker is handed to another.")

    host: str = Field("127.0.0.1", description="The address that services listen on.")
    monitoring_host: str = Field(
        "", description="Where metrics and probes listen. By default, loopback if keys are on."
    )
    keys_dir: str = Field("", description="A folder of API keys. With one, every call needs a key.")
    tls_dir: str = Field("", description="A folder with tls.crt, tls.key and, for a private authority, ca.crt.")
    tls_name: str = Field("", description="The name to expect in servers' certificates. By default, the host dialled.")
    require_client_certificate: bool = Field(False, description="Mutual TLS: callers need a certificate from ca.crt.")
    allow_unauthenticated: bool = Field(False, description="Needed to listen beyond loopback without keys.")
    allow_plaintext: bool = Field(False, description="Needed to listen beyond loopback with keys but without TLS.")
    advertised_host: str = Field("", description="Where routers reach this shard. By default, host.")
    param_server: str = Field(f"127.0.0.1:{defaults.PORT + 4}", description="Where shards and routers find it.")
    handover_seconds: float = Field(0, ge=0, description="How long a stopping shard waits for one to take its place.")
    deadline_seconds: float = Field(2.0, gt=0, description="The longest that a recommendation may take.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="For the services' logs.")

    placements: Placements = Field(
        {}, validate_default=True, description="Each named use of the model, with its rules."
    )

    spark: SparkSettings = Field(SparkSettings(), description="The size of jobs on Spark, and how drivers are started.")
    weights: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = Field(
        defaults.WEIGHTS, description="What each type of event counts in training. Any other type counts as a view."
    )

    check_seconds: float = Field(60.0, ge=0.1, description="How often quality is measured and retraining considered.")
    retraining: dict[Annotated[str, Field(pattern=limits.NAME)], Retraining] = Field(
        {}, description='When to train each alias again, as in { main = { schedule = "0 3 * * *" } }.'
    )
    online: Online = Field(Online(), description="The log of served lists, and the live hit rate.")

    @property
    def broker(self) -> str:
        return self.broker_url or self.redis_url

    @property
    def served(self) -> list[str]:
        return list(self.tenants) or [self.tenant]

    @property
    def monitored_at(self) -> str:
        return self.monitoring_host or ("127.0.0.1" if self.keys_dir else self.host)

    def of(self, tenant: str) -> "Settings":
        """These settings, overlaid with a tenant's own."""
        if tenant not in self.served:
            raise InvalidInput(f"there is no tenant {tenant!r}: choose from {', '.join(self.served)} with --tenant")
        own = self.tenants.get(tenant, {})
        if common := [name for name in own if re.fullmatch(_COMMON, name)]:
            raise InvalidInput(f"tenants.{tenant}: {common[0]} is common to all tenants, so set it at the top")
        with validating(f"the settings of tenants.{tenant}"):
            return Settings(**_overlaid(self.model_dump(exclude_unset=True), own) | {"tenant": tenant})

    @model_validator(mode="after")
    def _mutual_needs_tls(self) -> "Settings":
        if self.require_client_certificate and not self.tls_dir:
            raise InvalidInput("require_client_certificate needs tls_dir")
        return self

    @model_validator(mode="before")
    @classmethod
    def _ready_for_failover(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Where a replica may take over, an event that only the primary has is not safe."""
        fails_over = {}
        for name in ("redis_url", "broker_url"):
            try:
                fails_over[name] = given.get(name) and RedisUrl.parse(str(given[name])).fails_over
            except InvalidInput as error:
                raise InvalidInput(f"{name}: {error}") from None
        return {"redis_replicas": 1, **given} if fails_over["redis_url"] else given

    @field_validator("keys_dir", "tls_dir")
    @classmethod
    def _from_home(cls, folder: str) -> str:
        return folder and str(Path(folder).expanduser())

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
    if os.environ.get("ENDCAP_SETTINGS", os.devnull) != os.devnull and not settings_file().is_file():
        raise NotFound(f"ENDCAP_SETTINGS names {settings_file()}, which is not a file")
    try:
        with validating(f"the settings ({settings_file()} and ENDCAP_* variables)"):
            settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeError, SettingsError) as error:
        raise InvalidInput(f"cannot read the settings ({settings_file()} and ENDCAP_* variables): {error}") from None
    for tenant in settings.tenants:
        settings.of(tenant)
    if settings.threads:  # the kernels and Polars read their thread counts from the environment
        os.environ.update(dict.fromkeys(["ENDCAP_THREADS", "POLARS_MAX_THREADS"], str(settings.threads)))
    return settings


def _overlaid(under: Any, over: Any) -> Any:
    """Tables merge key by key."""
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _overlaid(under.get(name), value) for name, value in over.items()}
    return over
