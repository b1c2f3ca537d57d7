import base64
import json
import logging
import ssl
import threading
import time
import traceback
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deploy.local_kafka import free_port
from streambls_services.transport.connect import connect
from streambls_services.transport.errors import Misconfigured, TransportError
from streambls_services.transport.interface import Partition
from streambls_services.transport.settings import ConnectionSettings


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def settings(client, secure_broker, certificates):
    def build(listener="LOGIN", tls=(), **more):
        tls = {"ca_file": certificates / "ca.pem", **dict(tls)} if tls is not None else {}
        address = secure_broker.address(listener)
        return ConnectionSettings(bootstrap_servers=address, client=client, tls=tls, **more)

    return build


def unsigned_token(subject):
    parts = [{"alg": "none"}, {"sub": subject, "iat": int(time.time()) - 1, "exp": int(time.time()) + 600}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


@pytest.fixture
def token_url(password):
    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
            granted = (login, form) == (f"alice:{password}", b"grant_type=client_credentials")
            self.send_response(200 if granted else 401)
            self.end_headers()
            self.wfile.write(
                json.dumps({"access_token": unsigned_token("alice"), "expires_in": 600}).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def round_trip(settings, name):
    with closing(connect(settings)) as transport:
        transport.create_topic(name, 1)
        with closing(transport.transactional_writer(name)) as writer:
            writer.write(name, [b"hello"])
            writer.commit()
        with closing(transport.reader()) as reader:
            reader.assign({Partition(name, 0): 0})
            return [batch.values for batch in reader.poll(20)]


def refusal(settings):
    """The one line that a user sees."""
    with pytest.raises(TransportError) as raised:
        connect(settings.model_copy(update={"request_timeout": 2}))
    assert "\n" not in str(raised.value)
    assert "Pa55" not in "".join(traceback.format_exception(raised.value))
    return raised.value


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"])
def test_a_password_over_tls_logs_in_and_reaches_no_log(settings, name, password, mechanism, caplog, capfd):
    caplog.set_level(logging.DEBUG, "kafka")
    chosen = settings(sasl={"mechanism": mechanism, "username": "alice", "password": password})
    assert round_trip(chosen, name) == [[b"hello"]]
    assert password not in f"{caplog.text}{capfd.readouterr()}{chosen!r}{chosen.model_dump_json()}"


def test_mutual_tls_with_the_password_of_the_key_in_a_file(settings, name, certificates, password, tmp_path):
    (tmp_path / "password").write_text(f"{password}\n")
    files = {"certificate_file": certificates / "alice.pem", "key_file": certificates / "alice.key"}
    assert round_trip(settings("MUTUAL", files | {"key_password_file": tmp_path / "password"}), name) == [
        [b"hello"]
    ]
    assert isinstance(refusal(settings("MUTUAL", files | {"key_password": "wrong-Pa55"})), Misconfigured)


def test_a_bearer_token_from_a_file(settings, name, tmp_path):
    (tmp_path / "token").write_text(unsigned_token("alice"))
    sasl = {"mechanism": "OAUTHBEARER", "token_file": tmp_path / "token"}
    assert round_trip(settings(sasl=sasl), name) == [[b"hello"]]


def test_a_bearer_token_from_an_endpoint(settings, name, token_url, password):
    sasl = {"mechanism": "OAUTHBEARER", "token_url": token_url, "username": "alice"}
    assert round_trip(settings(sasl=sasl | {"password": password}), name) == [[b"hello"]]
    assert "HTTP 401" in str(refusal(settings(sasl=sasl | {"password": "wrong-Pa55"})))


def test_a_wrong_password_is_named(settings, monkeypatch):
    # A slow client gets the refusal and the hang-up in one read.
    receive = ssl.SSLSocket.recv
    monkeypatch.setattr(ssl.SSLSocket, "recv", lambda *arguments: time.sleep(0.02) or receive(*arguments))
    error = refusal(
        settings(sasl={"mechanism": "SCRAM-SHA-512", "username": "alice", "password": "wrong-Pa55"})
    )
    assert isinstance(error, Misconfigured)
    assert "invalid credentials" in str(error)


def test_a_broker_signed_by_a_stranger_is_not_trusted(settings, certificates):
    error = refusal(settings("MUTUAL", {"ca_file": certificates / "stranger.pem"}))
    assert isinstance(error, Misconfigured)
    assert "certificate" in str(error)


def test_forgetting_tls_or_sasl_gets_a_hint(settings):
    assert "SASL" in str(refusal(settings(tls=None)))
    assert "SASL" in str(refusal(settings()))


def test_a_missing_permission_is_named(settings, name, password):
    bob = settings(sasl={"mechanism": "PLAIN", "username": "bob", "password": password})
    with closing(connect(bob)) as transport:
        for attempt in (transport.describe_topic, transport.transactional_writer):
            with pytest.raises(Misconfigured, match=r"(?i)authoriz"):
                attempt(name)


def test_a_wrong_address_is_named(client):
    address = f"127.0.0.1:{free_port()}"
    error = str(refusal(ConnectionSettings(bootstrap_servers=address, client=client)))
    assert address in error
    assert "refused" in error.lower()


@pytest.mark.parametrize("property_name", ["no.such.property", "request.timeout.ms", "isolation.level"])
def test_a_bad_client_property_is_named_without_its_value(client, property_name):
    address = f"127.0.0.1:{free_port()}"
    properties = {property_name: "value-Pa55"}
    error = refusal(
        ConnectionSettings(bootstrap_servers=address, client=client, client_properties=properties)
    )
    assert isinstance(error, Misconfigured)
    assert property_name.split(".")[0] in str(error)
