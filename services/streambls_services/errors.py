"""What a user is told: the error whose message is all that they need, and text that is safe to print."""

import json
import re
import sys


class UserError(Exception):
    """A cause that the user can mend. The command line prints it as one line, with no traceback."""


def tell_terminal(note: str) -> None:
    """Explain a wait to a person. Logs and pipes get nothing."""
    if sys.stderr.isatty():
        print(printable(note), file=sys.stderr)


def printable(text: str) -> str:
    """Safe for a terminal, and on one line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_json(line: str) -> str:
    """The same value, safe for a terminal."""
    return re.sub(
        "[^ -~]", lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], line
    )
