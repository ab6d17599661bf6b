"""Errors that the user can mend. The command line shows their message without a traceback."""


class FundusError(Exception):
    """A wrong call: unknown settings, missing data, weights that are not ours, and the like."""


class ImageError(FundusError):
    """One file or array gets no answer. `status` is that of its row."""

    def __init__(self, detail: str, status: str = "error") -> None:
        super().__init__(detail)
        self.status = status


class UnusableFile(FundusError):
    """One of a data set's files, which the message names. Work on the others can go on."""


def first_line(error: Exception) -> str:
    """Of a library's message, which may run on for pages."""
    return (str(error).strip().splitlines() or ["the library gives no cause"])[0]
