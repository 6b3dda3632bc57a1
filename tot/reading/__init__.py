"""Reading files as people really save them. Whatever cannot be read is an `InputError`."""

from tot.reading.files import read_bytes, read_json, read_text
from tot.reading.records import Record, read_records
from tot.reading.tables import read_rows, split_rows

__all__ = [
    "Record",
    "read_bytes",
    "read_json",
    "read_records",
    "read_rows",
    "read_text",
    "split_rows",
]
