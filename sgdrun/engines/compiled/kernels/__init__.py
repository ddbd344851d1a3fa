"""The source of the machine code, in Numba. Each `build_*` function returns one kernel."""
