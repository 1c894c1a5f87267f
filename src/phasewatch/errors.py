"""The errors that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; commands exit with status 2."""
