"""Records that start with the id of their schema in a registry. Plain records may share their topic."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from streambls_services.formats.connect import key_id
from streambls_services.formats.registry import FRAME_SIZES, Registry, Schema
from streambls_services.records.codec import Codec, TryAgainLater

if TYPE_CHECKING:
    from streambls_services.formats.avro_output import AvroOutput

MAX_SCHEMAS = 1_000
MISS_SECONDS = 10
# A long and a UUID, which are common as keys, may start like a schema id.
_BINARY_KEY_SIZES = (8, 16)


class FramedCodec(Codec):
    """Reads each record by the schema that wrote it, so fields may come and go."""

    def __init__(
        self, registry: Registry, plain: Codec, connect_types: bool, output: AvroOutput | None = None
    ) -> None:
        super().__init__()
        self._registry, self._plain, self._output = registry, plain, output
        self._connect_types = connect_types
        self._codec_or_miss = lru_cache(MAX_SCHEMAS)(self._look_up)
        self._codec = lru_cache(MAX_SCHEMAS)(self._find_codec)
        if output:
            # A refusal stops the service at its start; an outage only holds up the first prediction.
            with suppress(TryAgainLater):
                output.register()

    def decode(self, value: bytes) -> object:
        size = FRAME_SIZES.get(value[:1], 0)
        return self._codec(value[:size]).decode(value[size:])

    def decode_key(self, key: bytes) -> object:
        if 0 < FRAME_SIZES.get(key[:1], 0) <= len(key):
            try:
                return key_id(self.decode(key))
            except ValueError:
                if len(key) not in _BINARY_KEY_SIZES:
                    raise
        return self._plain.decode_key(key)

    def struct_decoder(self, struct: type[msgspec.Struct]) -> Callable[[bytes], msgspec.Struct]:
        decoder = lru_cache(MAX_SCHEMAS)(lambda frame: self._codec(frame).struct_decoder(struct))

        def to_struct(value: bytes) -> msgspec.Struct:
            size = FRAME_SIZES.get(value[:1], 0)
            record: msgspec.Struct = decoder(value[:size])(value[size:])
            return record

        return to_struct

    def encode(self, predictions: Sequence[msgspec.Struct]) -> list[bytes]:
        return self._output.encode(predictions) if self._output else super().encode(predictions)

    def _find_codec(self, frame: bytes) -> Codec:
        found = self._codec_or_miss(frame, time.monotonic() // MISS_SECONDS) if frame else self._plain
        if isinstance(found, str):
            raise ValueError(found)
        return found

    def _look_up(self, frame: bytes, period: float) -> Codec | str:
        """A miss is remembered for the period, so that a run of bad records is not a run of requests."""
        try:
            return _codec_for(self._registry.schema(frame), self._connect_types)
        except ValueError as miss:
            return str(miss)


def _codec_for(schema: Schema, connect_types: bool) -> Codec:
    """One stray record may name a schema of any kind, so nothing here may stop the service."""
    try:
        match schema.kind:
            case "AVRO":
                from streambls_services.formats.avro import AvroCodec

                return AvroCodec(schema, connect_types)
            case "PROTOBUF":
                from streambls_services.formats.protobuf import ProtobufCodec

                return ProtobufCodec(schema)
            case "JSON":
                from streambls_services.formats.json_schema import new_codec

                return new_codec(schema, connect_types)
    except ImportError:
        raise ValueError(f"schema {schema.name} needs streambls[{schema.kind.lower()}] installed") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"cannot read the schema {schema.name}: {error!r}") from None
    raise ValueError(f"schema {schema.name} is of the unknown type {schema.kind}")
