"""CUDA kernels in Triton. Only `programs` needs Triton; the other modules plan its launches."""
