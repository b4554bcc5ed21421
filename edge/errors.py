"""The two ways in which a command fails on purpose."""


class InputError(Exception):
    """Bad input or a missing tool. The message names the cause and the remedy; commands exit with 2."""


class CheckFailed(Exception):
    """A check ran and did not hold; commands exit with 1."""
