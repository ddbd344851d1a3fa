"""Figures, drawn from the store."""

import contextlib
import os
import sys

# A notebook hands its own backend down to every command. Matplotlib refuses to load where that is not installed.
if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    import matplotlib

    os.environ["MPLBACKEND"] = _backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend
