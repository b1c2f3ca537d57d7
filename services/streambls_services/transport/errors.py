"""What can go wrong, sorted by what the caller should do next. A message is one line, with no secret."""


class TransportError(Exception):
    """Base of every error that a transport raises."""


class Misconfigured(TransportError):
    """Credentials, permissions, a topic or a client property are wrong. Trying again will not help."""


class RecordTooLarge(Misconfigured):
    """A record is past the size limit of the client or the topic."""


class OffsetOutOfRange(TransportError):
    """The records at a reader's position are gone, or were never written."""


class Unavailable(TransportError):
    """The cluster did not answer in time. Trying again later may succeed."""


class TransactionFailed(TransportError):
    """The transaction aborted or its outcome is unknown. Open a new writer, then read what was committed."""


class Fenced(TransactionFailed):
    """A newer writer holds the transactional id, or the group has moved on without this member."""


def with_connection_hint(error: TransportError) -> TransportError:
    """A broker that expects TLS or a login only hangs up, just as if it were down."""
    if isinstance(error, Unavailable):
        return Unavailable(f"{error}; check the address, and whether the broker expects TLS or SASL")
    return error
