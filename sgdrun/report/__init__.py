"""The lab report. Python computes its numbers and verdicts; all of its prose is in `report.typ`."""
