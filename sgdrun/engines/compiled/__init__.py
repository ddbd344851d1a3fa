"""The fast engine.

The modules here lay out the data and call machine code. Those in `kernels/` are its Numba source, and are
imported only when something has to be compiled.
"""
