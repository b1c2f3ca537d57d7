"""`streambls resend`."""

import sys
from contextlib import closing

from streambls_services.settings import TopicSettings
from streambls_services.transport.connect import connect
from streambls_services.transport.settings import ConnectionSettings


def resend(topics: TopicSettings, connection: ConnectionSettings) -> None:
    """Send dead letters back to their topics, each one once, when their cause has been mended."""
    from streambls_services.worker.resend import resend_dead_letters

    with closing(connect(connection)) as transport:
        sent = resend_dead_letters(topics, transport, warn=lambda line: print(line, file=sys.stderr))
    print(f"sent {sent} dead letters again")
