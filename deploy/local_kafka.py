"""Run Apache Kafka on loopback, in a temporary folder: python deploy/local_kafka.py --port 9092

It needs Java 25, and Maven the first time, to fetch Kafka's jars into the user's cache.
"""

import argparse
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
# The variable lets the tests run against another release.
KAFKA_VERSION = os.environ.get("LOCAL_KAFKA_VERSION", "4.1.1")
LOGGER = ("org.slf4j", "slf4j-simple", "1.7.36")
CLUSTER_ID = "c3RyZWFtYmxzLWxvY2FsIQ"
START_SECONDS = 120

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(2**23),
}
THREE_NODES = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
}


class LocalKafkaError(Exception):
    pass


def missing_tools(version: str = KAFKA_VERSION) -> list[str]:
    needed = ["java"] if _jar_folder("kafka", version).is_dir() else ["java", "mvn"]
    return [tool for tool in needed if not shutil.which(tool)]


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class LocalKafka:
    """One node that is broker and controller.

    `listeners` maps the names of further listeners to their security protocols; each gets a free port.
    `properties` are added to the broker's, and `format_arguments` go to Kafka's storage tool.
    """

    def __init__(
        self,
        port: int | None = None,
        listeners: Mapping[str, str] | None = None,
        properties: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        version: str = KAFKA_VERSION,
    ) -> None:
        self._version = version
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: free_port() for name in self._protocols} | ({"PLAINTEXT": port} if port else {})
        self.properties = dict(properties or {})
        self._format_arguments = format_arguments
        self._process: subprocess.Popen[bytes] | None = None

    def address(self, listener: str = "PLAINTEXT") -> str:
        return f"{HOST}:{self._ports[listener]}"

    def __enter__(self) -> Self:
        self.launch()
        try:
            self.await_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def launch(self) -> None:
        """Format a new folder and start on it, without waiting."""
        if missing := missing_tools(self._version):
            raise LocalKafkaError(f"{' and '.join(missing)} must be installed to run Kafka")
        self._folder = Path(tempfile.mkdtemp(prefix="local-kafka-"))
        try:
            self._config.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
            options = ["--cluster-id", CLUSTER_ID, "--config", str(self._config), *self._format_arguments]
            _run(self._java("kafka.tools.StorageTool", "format", *options))
            self._spawn()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        shutil.rmtree(self._folder)

    def start(self) -> None:
        """Start on the same ports and data, and wait until clients are served."""
        self._spawn()
        self.await_ready()

    def await_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (text := self.log()):
            if not self._process or self._process.poll() is not None or time.monotonic() > deadline:
                causes = [line for line in text.splitlines() if "Exception" in line or "ERROR" in line]
                raise LocalKafkaError("Kafka did not start:\n" + "\n".join(causes[-3:]))
            time.sleep(0.1)

    def log(self) -> str:
        return (self._folder / "broker.log").read_text(errors="replace")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self._process:
            self._process.send_signal(how)
            self.wait()

    def wait(self) -> int:
        return self._process.wait() if self._process else 0

    def _spawn(self) -> None:
        with (self._folder / "broker.log").open("wb") as output:
            self._process = subprocess.Popen(
                self._java("kafka.Kafka", str(self._config)), stdout=output, stderr=subprocess.STDOUT
            )

    def _java(self, *arguments: str) -> list[str]:
        return java("kafka", self._version, *arguments)

    @property
    def _config(self) -> Path:
        return self._folder / "server.properties"

    def _settings(self) -> dict[str, str]:
        listeners = {name: f"{name}://{self.address(name)}" for name in self._ports}
        return {
            **SINGLE_NODE,
            "log.dirs": (self._folder / "data").as_posix(),
            "node.id": "1",
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(url for name, url in listeners.items() if name != "CONTROLLER"),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            **self.properties,
        }


class LocalCluster(ExitStack):
    """Three nodes, by their ids, of which any one may be stopped."""

    def __init__(self, version: str = KAFKA_VERSION) -> None:
        super().__init__()
        self.nodes = {number: LocalKafka(version=version) for number in (1, 2, 3)}
        voters = ",".join(f"{number}@{node.address('CONTROLLER')}" for number, node in self.nodes.items())
        for number, node in self.nodes.items():
            node.properties = {**THREE_NODES, "node.id": str(number), "controller.quorum.voters": voters}

    def address(self) -> str:
        return ",".join(node.address() for node in self.nodes.values())

    def __enter__(self) -> Self:
        with ExitStack() as started:
            # No node is ready until most of them run.
            for node in self.nodes.values():
                node.launch()
                started.push(node)
            for node in self.nodes.values():
                node.await_ready()
            self.push(started.pop_all())
        return self


def java(part: str, version: str, *arguments: str) -> list[str]:
    """A command that runs Java with a part of Apache Kafka, such as kafka or connect-json."""
    if not (folder := _jar_folder(part, version)).is_dir():
        print(f"fetching {part} {version} into {folder}", file=sys.stderr)
        _fetch_jars(("org.apache.kafka", "kafka_2.13" if part == "kafka" else part, version), folder)
    # The optimising compiler would take more CPU than it saves in a short run.
    options = ["-Xms256m", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    return ["java", *options, "-cp", str(folder / "*"), *arguments]


def _jar_folder(part: str, version: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "streambls" / f"{part}-{version}"


def _fetch_jars(artifact: tuple[str, str, str], folder: Path) -> None:
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    dependencies = "".join(
        f"<dependency>{coordinates.format(*each)}</dependency>" for each in (artifact, LOGGER)
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        pom, jars = Path(scratch, "pom.xml"), Path(scratch, "jars")
        pom.write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{coordinates.format('local', 'kafka', 1)}"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        _run(["mvn", "-B", "-q", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={jars}"])
        # The folder appears whole or not at all; another process may have been quicker.
        if not folder.exists():
            jars.rename(folder)


def _run(command: list[str]) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise LocalKafkaError(f"{command[0]} failed:\n{result.stdout[-2000:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="0 takes any free port")
    parser.add_argument("--version", default=KAFKA_VERSION, help="a release of Kafka, from 3.6.0 on")
    port, version = (given := parser.parse_args()).port, given.version
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        parser.error("--version takes a release such as 3.6.2")
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        sys.exit(f"cannot listen on port {port}: {error}")
    try:
        with LocalKafka(port, version=version) as kafka:
            print("ready", kafka.address(), flush=True)
            sys.exit(f"Kafka stopped with status {kafka.wait()}")
    except LocalKafkaError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
