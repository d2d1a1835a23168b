"""Reading a log file into a record."""

from streamplg.logs.reading import read_log

__all__ = ["read_log"]
