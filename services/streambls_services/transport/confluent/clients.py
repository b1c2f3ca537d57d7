"""Opening confluent-kafka's clients from our settings."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import KafkaException

from streambls_services.settings.connection import ConnectionSettings, reveal
from streambls_services.transport.errors import Misconfigured
from streambls_services.transport.tokens import Tokens
from streambls_services.transport.tuning import common_properties, user_properties, without_values

OWN_NAMES = {"fetch.max.wait.ms": "fetch.wait.max.ms"}


class ClientFactory:
    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        self._overrides = user_properties(settings)
        self._tokens = Tokens(settings.sasl, settings.request_timeout)
        self._common = common_properties(settings) | _security(settings, self._tokens)
        if "debug" not in self._overrides:
            # It would print every retry on stderr, and what matters reaches us as an error.
            self._common |= {"log_level": 0, "logger": logging.Logger("librdkafka", logging.CRITICAL + 1)}

    def open[Client](self, kind: Callable[[dict[str, Any]], Client], properties: Mapping[str, Any]) -> Client:
        renamed = {OWN_NAMES.get(name, name): value for name, value in properties.items()}
        if self.settings.sasl.mechanism == "OAUTHBEARER":
            # Without a token the client would wait ten seconds, and then not say why.
            self._tokens.current()
        try:
            return kind(self._common | renamed | self._overrides)
        except KafkaException as error:
            complaint = without_values(error.args[0].str(), self._overrides)
            raise Misconfigured(f"confluent-kafka refuses its settings: {complaint}") from None


def _security(settings: ConnectionSettings, tokens: Tokens) -> dict[str, Any]:
    tls, sasl = settings.tls, settings.sasl
    properties = {
        "ssl.ca.location": tls.ca_file,
        "ssl.certificate.location": tls.certificate_file,
        "ssl.key.location": tls.key_file,
        "ssl.key.password": reveal(tls.key_password, tls.key_password_file),
        "sasl.mechanism": sasl.mechanism,
        "sasl.username": sasl.username,
        "sasl.password": reveal(sasl.password, sasl.password_file),
    }
    security: dict[str, Any] = {name: str(value) for name, value in properties.items() if value is not None}
    if sasl.mechanism == "OAUTHBEARER":
        security["oauth_cb"] = lambda _: (*tokens.current(), sasl.username or "", sasl.extensions)
    return security
