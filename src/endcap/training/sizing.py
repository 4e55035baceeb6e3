"""What a job on Spark may use."""

from pydantic import BaseModel, Field


class Sizing(BaseModel, frozen=True, extra="forbid"):
    executors: int = Field(2, ge=1, le=1_000)
    executor_cores: int = Field(2, ge=1, le=256)
    executor_memory_mb: int = Field(4_096, ge=1_024, le=2**21, description="For Java and Python together.")
    deadline_seconds: int = Field(21_600, ge=1, le=6 * 86_400, description="From when the driver is first asked for.")
