"""The settings of retraining and of the log of served lists."""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator


class Retraining(BaseModel, frozen=True, extra="forbid"):
    """When an alias is trained again, and with what."""

    schedule: str = Field("", description="As in a crontab, in UTC.")
    after_events: int | None = Field(None, ge=1, description="Once this many have arrived since the last run.")
    drift: float | None = Field(None, gt=0, lt=1, description="Once the hit rate has fallen by this share.")
    model: str = Field("", description="By default, the live version's recipe is used again.")
    settings: dict[str, Any] = Field({}, description="Settings of that model to fix.")
    tune: bool = Field(True, description="False fits that model once, with no hold-out.")

    @field_validator("schedule")
    @classmethod
    def _comes_round(cls, schedule: str) -> str:
        if schedule and len(schedule.split()) != 5:
            raise ValueError('give minute, hour, day, month and weekday, such as "0 3 * * *"')
        if schedule:
            next_time(schedule, datetime.now(UTC))
        return schedule

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if not (self.schedule or self.after_events or self.drift):
            raise ValueError("set schedule, after_events or drift")
        if not self.model and (self.settings or not self.tune):
            raise ValueError("settings and tune go with a model: name one")
        return self


class Online(BaseModel, frozen=True, extra="forbid"):
    keep_days: int = Field(14, ge=1, le=3_650, description="How long served lists are kept.")
    sample_per_second: int = Field(5, ge=0, description="Lists that each router logs outside experiments.")
    hit_seconds: int = Field(1_800, ge=1, le=10**7, description="How soon after a list a product must be taken.")
    recent_seconds: int = Field(86_400, ge=1, le=10**8, description="The period of the recent hit rate.")


def next_time(schedule: str, after: datetime) -> datetime:
    from celery.schedules import ParseException, crontab  # slow to import, and most commands have no schedule

    try:
        cron = crontab.from_string(" ".join(schedule.split()))
        start, wait, _ = cron.remaining_delta(after, tz=UTC)
    except (ParseException, RuntimeError) as error:
        raise ValueError(str(error)) from None
    return datetime.fromtimestamp((start + wait).timestamp(), UTC)
