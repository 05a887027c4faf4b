"""Failures that are the user's to fix, each with its exit status."""


class BerthError(Exception):
    """A failure that is shown as one message, without a traceback."""

    exit_status: int


class InputError(BerthError):
    """Bad input or usage."""

    exit_status = 2


class ClusterError(BerthError):
    """The cluster could not be reached, or refused."""

    exit_status = 3
