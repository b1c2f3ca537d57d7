from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from pydantic import Field, FilePath, SecretStr

from streambls_services.errors import UserError
from streambls_services.transport.settings import Section

if TYPE_CHECKING:
    from streambls_services.records.codec import Codec


class RegistrySettings(Section):
    # The pattern keeps a password out of the address, which messages quote.
    url: str | None = Field(
        None, pattern=r"^https?://[^@?#\s]+$", description="A Schema Registry. Naming one turns on Avro."
    )
    username: str | None = Field(None, description="The user for the registry.")
    password: SecretStr | None = Field(None, description="That user's password.")
    password_file: FilePath | None = Field(None, description="A file that holds that password.")
    ca_file: FilePath | None = Field(None, description="Authorities to trust (PEM); else the system's.")


class FormatSettings(Section):
    registry: RegistrySettings = RegistrySettings()
    output_format: Literal["auto", "json"] = Field(
        "auto", description="auto writes predictions in Avro if there is a registry."
    )


def new_codec(settings: FormatSettings, output: tuple[str, str] | None = None) -> "Codec":
    """`output` is the topic and the task of the predictions, if the caller writes any."""
    from streambls_services.records.codec import Codec

    if settings.registry.url is None:
        return Codec()
    if not find_spec("fastavro"):
        raise UserError("a registry needs fastavro: install streambls[avro]")

    from streambls_services.avro.codec import AvroCodec, AvroInputCodec
    from streambls_services.avro.registry import Registry

    registry = Registry(settings.registry)
    if output is None or settings.output_format == "json":
        return AvroInputCodec(registry)
    return AvroCodec(registry, *output)
