"""Reading a log file into a record, and writing a table of results."""

from streamplg.logs.reading import read_log
from streamplg.logs.writing import write_table

__all__ = ["read_log", "write_table"]
