"""The error that users see."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the file or value, and the cause."""
