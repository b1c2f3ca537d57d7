import os
import socket
import subprocess
import sys

import pytest

from deploy import local_kafka

COMMAND = [sys.executable, local_kafka.__file__, "--port"]


def test_it_says_when_it_is_ready_and_cleans_up_on_sigterm(kafka_tools, tmp_path):
    port, environment = local_kafka.free_port(), os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, str(port)], stdout=subprocess.PIPE, text=True, env=environment) as kafka:
        try:
            assert kafka.stdout.readline() == f"ready 127.0.0.1:{port}\n"
            socket.create_connection(("127.0.0.1", port)).close()
            assert list(tmp_path.iterdir())
            assert (
                "cannot listen"
                in subprocess.run([*COMMAND, str(port)], capture_output=True, text=True).stderr
            )
        finally:
            kafka.terminate()
    assert (kafka.returncode, list(tmp_path.iterdir())) == (0, [])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
