"""Failures that the user sees as a message and an exit status, with no traceback."""


class PgdrillError(Exception):
    """Something failed. The message names the cause and, where there is one, the fix."""

    exit_status = 1


class UsageError(PgdrillError):
    """The command line asks for something that makes no sense."""

    exit_status = 2


class Unavailable(PgdrillError):
    """This host cannot take some measurement. The run goes on, and the message is shown in place of the number."""


class BuildMisbehaved(PgdrillError):
    """A build's initdb or server failed, or its server made the load fail."""

    def __init__(self, build: str, message: str) -> None:
        super().__init__(message)
        self.build = build


class Interrupted(BaseException):
    """SIGINT, SIGTERM or SIGHUP arrived. Not an Exception, so that only clean-up code sees it."""

    def __init__(self, signum: int) -> None:
        self.signum = signum
