"""Reading and writing of all user-facing tables."""

from playprint.spreadsheets.reading import Source, read_table
from playprint.spreadsheets.table import InputTable
from playprint.spreadsheets.writing import stream_csv, write_csv, write_frame

__all__ = ["InputTable", "Source", "read_table", "stream_csv", "write_csv", "write_frame"]
