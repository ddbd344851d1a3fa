"""Studies: sets of runs with a summary. There is no training code here."""
