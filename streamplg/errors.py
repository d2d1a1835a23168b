"""Errors that name a mistake of the caller's, as opposed to a fault in this package."""


class StreamplgError(Exception):
    """The base of every error whose message is meant for the user."""


class DataError(StreamplgError, ValueError):
    """A sample, an array or a log cannot be used as given."""


class ModelError(StreamplgError, ValueError):
    """A model's parameters, or its file, are not valid."""


class FitError(StreamplgError, ValueError):
    """The data cannot support a model."""


class ControlError(StreamplgError, ValueError):
    """No controller can be built from this model and these settings."""


class ConfigError(StreamplgError, ValueError):
    """A node's configuration is not valid."""


class StorageError(StreamplgError, ValueError):
    """A state directory or a recording cannot be used."""


class LinkError(StreamplgError, OSError):
    """A socket could not be opened, or the other end did not answer."""
