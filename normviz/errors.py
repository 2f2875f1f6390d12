"""The errors that normviz raises on purpose. Their text is written for the user."""


class InputError(ValueError):
    """An argument or a file does not fit. The text names it, what it was and what would fit."""


class DeviceError(RuntimeError):
    """OpenCL was asked for and cannot run. The text says how to mend that."""
