"""All benchmarks, or the SECTIONS named:  python benchmarks/run.py [standard matrix ...]"""

import compileall
import contextlib
import importlib.metadata
import os
import sys
import tempfile

from extras import costs, fits
from fit import fit
from interfaces import interfaces
from large import files, growth, past_memory
from matrix import matrix
from standard import commands, methods, standard
from studies import studies

import sgdrun
from sgdrun.store.record import hardware

SECTIONS = {
    section.__name__: section
    for section in (
        standard,
        methods,
        costs,
        fit,
        commands,
        matrix,
        interfaces,
        fits,
        studies,
        files,
        growth,
        past_memory,
    )
}

if __name__ == "__main__":
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "numba", "jax", "scikit-learn")
    )
    print("{cpu}, {cores} cores, {system}; ".format(**hardware()) + versions)
    compileall.compile_dir(sgdrun.__path__[0], quiet=1)  # as pip did for the peers
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["SGDRUN_CACHE_DIR"] = os.environ.get("SGDRUN_CACHE_DIR") or f"{scratch}/cache"
        for name in sys.argv[1:] or SECTIONS:
            SECTIONS[name]()
