"""The `[spark]` table of the settings."""

from pydantic import Field

from endcap.errors import validating
from endcap.training.sizing import Sizing

JOB_LABEL = "endcap/job"
"""On the pods of a job's driver and executors."""


class SparkSettings(Sizing, frozen=True):
    block_events: int = Field(1_000_000, ge=100, description="About how many events one task works on.")
    start_seconds: int = Field(600, ge=1, description="How long a driver, and then its first executor, may take.")
    conf: dict[str, str | int | float | bool] = Field({}, description="Spark properties, which override Endcap's.")
    master: str = Field("k8s://https://kubernetes.default.svc", description="For the drivers that the trainer starts.")
    driver_template: str = Field("", description="A Pod file. Without it the trainer starts no drivers.")
    executor_template: str = Field("", description="A Pod file, for a k8s:// master.")
    by_default: bool = Field(False, description="Whether the trainer runs every job on Spark.")

    def sized(self, **asked: int | None) -> "SparkSettings":
        """With what a job asks for. None or zero leaves a setting as it is."""
        with validating("the size of the Spark job"):
            return SparkSettings(**self.model_dump(exclude_unset=True) | {k: v for k, v in asked.items() if v})

    @property
    def sizing(self) -> Sizing:
        return Sizing(**self.model_dump(include=set(Sizing.model_fields)))
