"""The service with its fencing taken out, to show that the judge notices."""

import os

from streambls_services.cli import main
from streambls_services.state.layout import Home
from streambls_services.transport.confluent.producers import ConfluentTransactionalWriter
from streambls_services.transport.kafka_python.producers import KafkaPythonTransactionalWriter

if __name__ == "__main__":
    Home.transactional_id = property(lambda home: f"{home.service}.shard-{home.shard}.{os.getpid()}")
    for writer in (ConfluentTransactionalWriter, KafkaPythonTransactionalWriter):
        writer.commit = lambda self, *_, commit=writer.commit: commit(self)
    main()
