"""Errors that the user can mend. The command line shows their message without a traceback."""


class FundusError(Exception):
    """A wrong call: unknown settings, missing data, weights that are not ours, and the like."""


class ImageError(FundusError):
    """One file or array cannot be read as a picture."""


class UnusableFile(FundusError):
    """One of a data set's files, which the message names. Work on the others can go on."""
