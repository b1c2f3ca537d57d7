"""Ignored fields, such as card numbers, must not reach the dead-letter topic."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from streambls_services.records.codec import Codec, TryAgainLater


@dataclass(frozen=True)
class Redactor:
    codec: Codec
    ignores: Callable[[str], bool]
    has_envelope: bool  # which may hold further copies of a field

    def redacted(self, value: bytes) -> bytes | None:
        """The record as JSON without those fields. None if it has none of them, or cannot be parsed."""
        try:
            record = self._parse(value)
            kept = self._without_ignored(record, "")
            if kept == record and not self.has_envelope:
                return None
            return msgspec.json.encode(kept, enc_hook=str)
        except RecursionError, TryAgainLater, TypeError, UnicodeEncodeError:
            return b""  # It may hold anything.
        except ValueError:
            return None

    def _parse(self, value: bytes) -> Any:
        try:
            record = self.codec.decode(value)
        except ValueError:
            record = value.decode(errors="replace")
        # Python's parser also takes NaN and raw control characters. A string may be JSON encoded twice.
        return json.loads(record, strict=False) if isinstance(record, str) else record

    def _without_ignored(self, value: Any, prefix: str) -> Any:
        def inner(key: object, item: Any) -> Any:
            return None if self.ignores(f"{prefix}{key}") else self._without_ignored(item, f"{prefix}{key}.")

        if isinstance(value, dict):
            return {
                key: inner(key, item) for key, item in value.items() if not self.ignores(f"{prefix}{key}")
            }
        if isinstance(value, list):
            # An outermost array is a batch of events that was sent as one record.
            return [
                inner(*each) if prefix else self._without_ignored(each[1], "") for each in enumerate(value)
            ]
        return value
