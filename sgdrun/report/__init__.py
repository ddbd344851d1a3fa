"""The lab report: its wording, computed from the runs, and its typesetting."""
