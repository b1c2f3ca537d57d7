"""`streambls serve` as a process, on a real broker."""

import json
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from urllib.error import URLError
from urllib.request import urlopen

import pytest

import streambls
from deploy.local_kafka import free_port
from streambls_services.cli import main
from streambls_services.settings.connection import ConnectionSettings
from streambls_services.transport.connect import connect
from streambls_services.transport.interface import Partition
from tests.services.worker.simulation import eventually, read_topic


class Deployment:
    def __init__(self, broker, name, client, folder, resources):
        self.name, self.folder, self._resources = name, folder, resources
        self.flags = ["--bootstrap-servers", broker.address(), "--name", name, "--client", client]
        connection = ConnectionSettings(bootstrap_servers=broker.address())
        self.transport = resources.enter_context(closing(connect(connection)))
        self.writer = resources.enter_context(closing(self.transport.writer()))
        self.transport.create_topic(f"{name}-events", 2)
        self.transport.create_topic(f"{name}-labels", 1)

    def serve(self, *flags, port=None):
        port = port or free_port()
        topics = {"input": "events", "label": "labels", "output": "predictions"}
        command = [sys.executable, "-m", "streambls_services", "serve", *self.flags, f"--metrics-port={port}"]
        command += [f"--{role}-topic={self.name}-{topic}" for role, topic in topics.items()]
        command += [f"--state-dir={self.folder / str(port)}", "--session-timeout=3", *flags]
        process = self._resources.enter_context(subprocess.Popen(command))
        self._resources.callback(process.kill)
        eventually(lambda: is_ready(process, port))
        return process

    def send(self, topic, records, partition=0):
        values = [json.dumps(record).encode() for record in records]
        self.writer.write(f"{self.name}-{topic}", values, partition=partition)
        self.writer.flush()
        time.sleep(0.01)  # What follows gets a later timestamp.

    def predictions(self, count):
        def enough():
            found = read_topic(self.transport, f"{self.name}-predictions")
            return found if len(found) >= count else None

        return eventually(enough)

    def model(self, *arguments):
        with pytest.raises(SystemExit, match="0"):
            main(["model", *map(str, arguments), *self.flags])


def is_ready(process, port):
    assert process.poll() is None
    try:
        with urlopen(f"http://127.0.0.1:{port}/readyz", timeout=5):
            return True
    except URLError, TimeoutError:
        return False


@pytest.fixture
def deploy(broker, name, tmp_path):
    with ExitStack() as resources:
        yield lambda client: Deployment(broker, name, client, tmp_path, resources)


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_a_standby_on_an_empty_disk_takes_over_a_model_larger_than_a_record(deploy, client, capsys):
    service = deploy(client)
    large = ["--model=oselm", "--model-params=n_hidden=600"]
    first = service.serve(*large)
    service.send("events", [{"id": number, "x": number % 7} for number in range(50)])
    service.send("labels", [{"id": number, "label": number % 7 > 3} for number in range(20)])
    service.predictions(50)

    standby = service.serve(*large)
    first.kill()
    service.send("labels", [{"id": number, "label": number % 7 > 3} for number in range(10, 50)])
    service.send("events", [{"id": 50, "x": 6}], partition=1)
    service.predictions(51)
    service.model("export", service.folder / "exported.bls")
    service.model("import", service.folder / "exported.bls")
    capsys.readouterr()
    service.model("list")
    service.model("rollback", re.search(r"(\S+) +0 +replaced +50 +0", capsys.readouterr().out)[1])
    service.send("events", [{"id": 51, "x": 0}], partition=1)
    service.predictions(52)
    standby.send_signal(signal.SIGTERM)
    assert standby.wait(30) == 0

    served = sorted(service.predictions(52), key=lambda each: int(each["id"]))
    assert [int(each["id"]) for each in served] == list(range(52))
    last = [(each["model_version"], each.get("model_epoch", 0), each["prediction"]) for each in served[-2:]]
    assert last == [(50, 0, True), (50, 2, False)]
    assert (service.folder / "exported.bls").stat().st_size > 1_048_588
    assert streambls.load(service.folder / "exported.bls").n_learned == 50
    events = [Partition(f"{service.name}-events", number) for number in range(2)]
    assert service.transport.group_offsets(service.name, events) == dict(zip(events, [50, 2], strict=True))


def test_a_missing_topic_and_a_taken_port_are_one_line_each(broker, name):
    def last_words(*flags):
        command = [
            sys.executable,
            "-m",
            "streambls_services",
            "serve",
            "--bootstrap-servers",
            broker.address(),
        ]
        ended = subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 1
        (line,) = ended.stderr.splitlines()
        return line

    assert f"input topic {name} does not exist" in last_words("--input-topic", name, "--metrics-port=0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert port in last_words("--input-topic", name, "--metrics-port", port)
