"""The error whose message is all that a user needs to see."""


class UserError(Exception):
    """A cause that the user can mend. The command line prints it as one line, with no traceback."""
