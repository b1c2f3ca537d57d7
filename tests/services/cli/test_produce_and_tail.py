import json
import sys
from contextlib import closing

import pytest

from streambls_services.cli import main
from streambls_services.settings.connection import ConnectionSettings
from streambls_services.transport.connect import connect
from streambls_services.transport.in_process import Cluster, InProcessTransport


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("amount,city,Sold\n1.5,Oslo,1\n2.5,Tromsø,\n3.5,Oslo,0\n")
    return path


@pytest.fixture
def tail(run, broker):
    def tail(topic):
        code, out, _ = run(
            "tail", "--bootstrap-servers", broker.address(), "--output-topic", topic, "--no-follow"
        )
        assert code == 0
        return out.splitlines()

    return tail


def test_a_file_comes_back_as_events_and_late_labels(run, tail, broker, file, name):
    topics = [
        "--bootstrap-servers",
        broker.address(),
        "--input-topic",
        name,
        "--label-topic",
        f"{name}-labels",
    ]
    code, out, _ = run(
        "produce", file, *topics, "--target", "sold", "--delay", 1, "--key", "city", "--rate", 100
    )
    assert (code, out) == (0, "sent 3 events and 2 labels\n")
    assert list(map(json.loads, tail(name))) == [
        {"id": "sales.csv:1", "amount": 1.5, "city": "Oslo"},
        {"id": "sales.csv:2", "amount": 2.5, "city": "Tromsø"},
        {"id": "sales.csv:3", "amount": 3.5, "city": "Oslo"},
    ]
    labels = [{"id": "sales.csv:1", "label": 1}, {"id": "sales.csv:3", "label": 0}]
    assert list(map(json.loads, tail(f"{name}-labels"))) == labels


@pytest.mark.parametrize("options", [[], ["--key", "id"]])
def test_the_id_column_is_found_in_any_letter_case(run, tail, broker, tmp_path, name, options):
    (tmp_path / "a.csv").write_text("ID,x,y\n7,1.5,0\n")
    server = ["--bootstrap-servers", broker.address()]
    assert (
        run("produce", tmp_path / "a.csv", *server, "--input-topic", name, "--target", "y", *options)[0] == 0
    )
    assert list(map(json.loads, tail(name))) == [{"id": 7, "x": 1.5, "label": 0}]


def test_labels_are_about_as_late_as_asked_at_full_speed(run, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,0\n" * 1000)
    transport = InProcessTransport(Cluster())
    writer_class = type(transport.writer())
    topics, write = [], writer_class.write

    def note(writer, topic, values, *keys, **options):
        topics.extend([topic] * len(values))
        write(writer, topic, values, *keys, **options)

    monkeypatch.setattr(writer_class, "write", note)
    monkeypatch.setattr(sys.modules["streambls_services.cli.produce"], "connect", lambda _: transport)
    assert run("produce", tmp_path / "a.csv", "--target", "y", "--label-topic", "late", "--delay", 50)[0] == 0
    assert 50 < topics.index("late") <= 150


def test_tail_shows_the_predictions_of_the_service_in_the_settings(run, broker, tmp_path, name):
    (tmp_path / "service.toml").write_text(f'name = "{name}"\nbootstrap_servers = "{broker.address()}"')
    assert f"the topic {name}.predictions does not" in run("tail", "--config", tmp_path / "service.toml")[2]


def test_tail_lets_no_record_steer_the_terminal(tail, broker, name):
    with closing(connect(ConnectionSettings(bootstrap_servers=broker.address()))) as transport:
        transport.create_topic(name, 1)
        with closing(transport.writer()) as writer:
            writer.write(name, ['{\n"id": "é\x9b2J\u202e"}'.encode(), b"\x1b[2J\xff"])
            writer.flush()
    lines = tail(name)
    assert all(map(str.isprintable, lines))
    assert list(map(json.loads, lines)) == [{"id": "é\x9b2J\u202e"}, "\x1b[2J\\xff"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--target COLUMN or --unlabelled"),
        (["--target", "sold", "--unlabelled"], "--target COLUMN or --unlabelled"),
        (["--target", "price"], "no column 'price'"),
        (["--target", "sold", "--delay", 5], "--label-topic"),
        (["--unlabelled", "--label-field", "Sold"], "would learn the column 'Sold'"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(run, broker, file, name, options, cause):
    server = ["--bootstrap-servers", broker.address()]
    code, _, error = run("produce", file, *server, "--input-topic", name, *options)
    assert code == 1
    assert cause in error
    assert "does not exist" in run("tail", *server, "--output-topic", name)[2]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_is_told_what_tail_waits_for(run, broker, name, monkeypatch, is_terminal):
    with closing(connect(ConnectionSettings(bootstrap_servers=broker.address()))) as transport:
        transport.create_topic(name, 1)
        with closing(transport.writer()) as writer:
            writer.write(name, [b"{}"])
            writer.flush()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    server = "--bootstrap-servers", broker.address()
    _, out, err = run("tail", *server, "--output-topic", name, "--from-beginning", "--count", 1)
    assert (out, f"waiting for predictions on {name}" in err) == ("{}\n", is_terminal)
