"""The one trainer, evaluation and the rule for stopping. Nothing here reads or writes files."""
