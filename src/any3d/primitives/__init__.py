"""What the families of ops share: lists of unknown length, segments, a hash set, an edge table, union-find and trees.

Each is a Python module that builds the structure, and a header through which kernels read it.
"""
