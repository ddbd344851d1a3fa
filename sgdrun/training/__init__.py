"""The mathematics and the one trainer. Nothing here reads data files or writes results."""
