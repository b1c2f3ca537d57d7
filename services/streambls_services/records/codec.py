"""Bytes to Python objects and back. Another wire format is a subclass of `Codec`."""

from collections.abc import Callable, Sequence

import msgspec


class TryAgainLater(Exception):
    """A record may be fine but cannot be decoded now, as when a schema registry is unreachable."""


class Codec:
    """JSON."""

    def __init__(self) -> None:
        self._encode: Callable[[object], bytes] = msgspec.json.Encoder().encode

    def decode(self, value: bytes) -> object:
        """Raises ValueError, which makes the record a dead letter, or TryAgainLater."""
        try:
            return msgspec.json.decode(value)
        except ValueError:
            if value.startswith(b"\0"):
                raise ValueError("the record is not JSON, and looks like Avro: set registry_url") from None
            raise

    def encode(self, predictions: Sequence[msgspec.Struct]) -> list[bytes]:
        return list(map(self._encode, predictions))
