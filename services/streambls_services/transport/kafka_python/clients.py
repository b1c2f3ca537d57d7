"""Opening kafka-python's clients from our settings."""

import logging
import ssl
from collections.abc import Mapping
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from pydantic import TypeAdapter, ValidationError

from streambls_services.transport.errors import (
    Misconfigured,
    TransportError,
    Unavailable,
    with_connection_hint,
)
from streambls_services.transport.kafka_python.errors import translate
from streambls_services.transport.settings import ConnectionSettings, TlsSettings, reveal
from streambls_services.transport.tokens import fetch_token
from streambls_services.transport.tuning import Property, common_properties, milliseconds, user_properties

KNOWN_PROPERTIES = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
)

# It logs every retry as an error, and what matters reaches us as an exception.
if logging.getLogger("kafka").level == logging.NOTSET:
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
# At the debug level these two print each request, logins included.
for part in ("kafka.net", "kafka.protocol"):
    logging.getLogger(part).setLevel(max(logging.INFO, logging.getLogger(part).getEffectiveLevel()))


class ClientFactory:
    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        self._overrides = {
            name: _typed(name, value) for name, value in _snake(user_properties(settings)).items()
        }
        self._common = {
            **_snake(common_properties(settings)),
            **_security(settings),
            "request_timeout_ms": milliseconds(settings.request_timeout),
            "bootstrap_timeout_ms": milliseconds(settings.request_timeout / 2),
            "metrics_enabled": False,
        }

    def open(self, kind: Any, properties: Mapping[str, Any]) -> Any:
        config = self._common | _snake(properties) | self._overrides
        network = WatchedNetwork()
        try:
            return kind(
                **{name: value for name, value in config.items() if name in kind.DEFAULT_CONFIG},
                kafka_client=network.open,
            )
        except (KafkaError, ValueError) as error:
            network.close()
            otherwise = Unavailable if isinstance(error, KafkaError) else Misconfigured
            raise self._explain(network.failure or error, otherwise) from None

    def _explain(self, cause: Exception, otherwise: type[TransportError]) -> TransportError:
        doing = f"connect to {self.settings.bootstrap_servers}"
        return with_connection_hint(
            translate(cause, doing, Misconfigured if _is_refusal(cause) else otherwise)
        )


class WatchedNetwork:
    """A client that fails to start reports only a timeout, and leaves its thread running. This mends both."""

    def __init__(self) -> None:
        self.failure: Exception | None = None
        self._client: Any = None

    def open(self, **config: Any) -> Any:
        self._client = KafkaNetClient(**config)
        # The client takes this property, but does not hand it to the part that asks for topics.
        self._client._manager.cluster.config["allow_auto_create_topics"] = False
        get_connection = self._client._manager.get_connection

        def watched(node_id: object, **options: Any) -> Any:
            connection = get_connection(node_id, **options)
            if not connection.init_future.is_done:
                connection.init_future.add_errback(self._note)
                connection.connection_made = partial(_keep_last_words, connection)
            return connection

        self._client._manager.get_connection = watched
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _note(self, failure: Exception) -> None:
        # The last attempt is cut short by the deadline, and says less than those before it.
        if self.failure is None or _is_refusal(failure):
            self.failure = failure


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings

    def token(self) -> str:
        return fetch_token(self._settings.sasl, self._settings.request_timeout).value


class Masked(str):
    """The client logs the repr of its configuration."""

    def __repr__(self) -> str:
        return "'***'"


def _keep_last_words(connection: Any, socket: Any) -> None:
    """A broker refuses a login and hangs up at once, and the client drops what it reads with a hang-up."""
    receive = socket._sock_recv

    def data_first() -> tuple[bytes, Exception | None]:
        data, error = receive()
        return data, None if data else error

    socket._sock_recv = data_first
    type(connection).connection_made(connection, socket)


def _is_refusal(failure: Exception) -> bool:
    tls_signs = ("CERTIFICATE", "WRONG_VERSION_NUMBER", "ALERT")
    return isinstance(translate(failure, "", Unavailable), Misconfigured) or any(
        sign in str(failure) for sign in tls_signs
    )


def _security(settings: ConnectionSettings) -> dict[str, Any]:
    return {
        "ssl_context": _tls_context(settings.tls) if settings.tls.in_use else None,
        "sasl_mechanism": settings.sasl.mechanism,
        "sasl_plain_username": settings.sasl.username,
        "sasl_plain_password": Masked(reveal(settings.sasl.password, settings.sasl.password_file) or ""),
        "sasl_oauth_token_provider": TokenProvider(settings),
    }


def _tls_context(tls: TlsSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.certificate_file:
            # Given no password, OpenSSL would ask for one on the terminal.
            password = reveal(tls.key_password, tls.key_password_file) or ""
            context.load_cert_chain(tls.certificate_file, tls.key_file, password)
    except ssl.SSLError as error:
        raise Misconfigured(f"cannot load the TLS files; are they PEM, with this password? {error}") from None
    return context


def _snake(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace(".", "_"): value for name, value in properties.items()}


def _typed(name: str, value: Property) -> Any:
    """The environment gives only text, and kafka-python takes only the type of its default."""
    if name not in KNOWN_PROPERTIES:
        raise Misconfigured(f"kafka-python has no client property {name}")
    kind = int if name.endswith("_bytes") else type(KNOWN_PROPERTIES[name])
    try:
        return TypeAdapter(kind).validate_python(value) if kind in (bool, int, float) else Masked(value)
    except ValidationError:
        raise Misconfigured(f"client property {name} must be of type {kind.__name__}") from None
