"""CPU kernels: LLVM IR generated from Python and compiled for the host on first need.

`transfers` decides whether a copy is worth a kernel. `schedule` turns loops into tiles and
a `Pattern`, which `emitter` and `shuffles` turn into code. `runtime` runs tiles on threads.
"""
