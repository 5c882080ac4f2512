"""Failures that are reported as one line, and the exit codes shared by all Tandem programs."""

EXIT_INTERRUPTED = 130


class PrepareError(Exception):
    """The model may be fine, but the network or the disk is not."""

    exit_code = 1


class ModelError(PrepareError):
    """The model is missing, corrupt or unusable; trying again will not help."""

    exit_code = 3
