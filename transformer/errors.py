"""The three ways a command ends early. Each has its own exit status."""

import signal


class InputError(Exception):
    """The user's files, flags or settings are wrong (exit status 2)."""


class DamagedFileError(InputError):
    """A stored file is not as it was written."""


class RunError(Exception):
    """The work failed, though the input was right (exit status 1)."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work early (exit status 128 + `signal`)."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.signal = number
