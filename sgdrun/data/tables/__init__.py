"""Tables: delimited text, workbooks, Parquet and data frames.

A reader fills `Cells`. `numbers`, `dates` and `texts` read a column of them in one way each, `features` chooses
among these ways, and `Table` joins it all into a source of examples.
"""

from sgdrun.data.tables.readers import from_frame, read_table

__all__ = ["from_frame", "read_table"]
