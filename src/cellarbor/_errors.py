"""What cellarbor raises. The command line prints these as one line."""

import errno


class CellarborError(Exception):
    """A failure whose message tells the user the cause and what to do."""


class InputError(CellarborError, ValueError):
    """The data, a file or an option cannot be used as given."""


class DamagedWorkError(CellarborError):
    """A file in the work folder is missing or fails its checksum."""


class OutOfTime(BaseException):
    """A submitted driver is near its walltime. Like an interrupt, it passes ordinary handlers."""


def full_disk_behind(error: BaseException | None) -> OSError | None:
    """Dask, matplotlib and others meet a full disk, and then fail with an error of their own."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return error
        error = error.__cause__ or error.__context__
    return None
