"""Tables: CSV, TSV, Parquet and data frames, read with Polars."""

from sgdrun.data.tables.readers import from_frame, read_table

__all__ = ["from_frame", "read_table"]
