"""CPU kernels: LLVM IR generated from Python, and compiled for the host once that has been earned.

A copy goes from `transfers` to the generated `entry`, which orders its loops and names their kind
(`nests`). Once for each kind, `library` asks `planning` for a plan and a `Pattern`, which `emitter`
turns into a kernel. The entry then cuts the copy into tiles (`tiling`), and `runtime` runs them.
"""
