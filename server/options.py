"""A server's options. One that is not given comes from its `ONTOKEN_…` variable."""

import os
from pathlib import Path
from typing import Any

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ..agent import BadInput
from ..agent.tools import describe_problems


class Options(pydantic.BaseModel, extra="forbid", frozen=True):
    store: str | Path | None = pydantic.Field(None, repr=False)
    redis: str | None = pydantic.Field(None, repr=False)
    api_keys: dict[str, str] = pydantic.Field({}, repr=False)
    """Each key's user, from `name:key,name:key`."""
    public: bool = False
    max_turns: PositiveInt = 4096
    max_turns_per_user: PositiveInt = 256
    heartbeat_seconds: PositiveFloat = 2
    drain_seconds: NonNegativeFloat = 25
    expire_days: PositiveFloat | None = None

    @classmethod
    def of(cls, **given: Any) -> Options:
        values = {
            name: os.environ.get(f"ONTOKEN_{name.upper()}") or None for name in cls.model_fields
        }
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})  # pyright: ignore[reportArgumentType]
        except pydantic.ValidationError as error:
            raise BadInput(f"Bad server option. {describe_problems(error)}.") from None

    @pydantic.field_validator("api_keys", mode="before")
    @classmethod
    def _users_by_key(cls, text: object) -> dict[str, str]:
        entries = [entry for entry in str(text).split(",") if entry.strip()]
        pairs = [[part.strip() for part in entry.split(":", 1)] for entry in entries]
        if not isinstance(text, str) or not pairs or any(len(p) != 2 or not all(p) for p in pairs):
            raise ValueError("write them as name:key,name:key")
        if len(users := {key: name for name, key in pairs}) < len(pairs):
            raise ValueError("two entries have the same key")
        return users
