"""Every setting of the service. Flags, TOML keys and STREAMBLS_* variables all derive from this schema."""

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field("streambls", description="The service's name.")
