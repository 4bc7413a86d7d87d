"""CUDA kernels in Triton. `plan` chooses launches and needs no Triton; `programs` runs them."""
