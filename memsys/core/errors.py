"""The errors that memsys raises. Their messages never quote a memory's text."""


class MemsysError(Exception):
    """Base of every error that memsys raises on purpose."""


class InvalidInputError(MemsysError, ValueError):
    """An argument, config or data file is not valid."""


class NotFoundError(MemsysError, LookupError):
    """No such memory in this scope. Another owner's id gives the same error as an unknown one."""

    def __init__(self, message: str = "no such memory in this scope") -> None:
        super().__init__(message)


class StoreError(MemsysError):
    """The store cannot be opened, read or written."""


class ModelError(MemsysError):
    """A model cannot be fetched or run, or is not the one that the store was built with."""
