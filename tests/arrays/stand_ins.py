"""Arrays of libraries that stridecut has no adapter for."""

from types import SimpleNamespace

import numpy as np


class Exported:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.__dlpack__, self.__dlpack_device__ = (
            array,
            array.__dlpack__,
            lambda: device,
        )


class Standard(Exported):
    """An array with a namespace, as the array API standard asks."""

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda x: Standard(np.from_dlpack(x)))


class DeviceArray:
    """Another library's CUDA array, played by host memory for the interpreter."""

    def __init__(self, array, device=0, stream=77):
        self.array, self.device = array, device
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self.__cuda_array_interface__ = {"stream": stream}

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream, max_version=None):
        assert stream == 77
        return self.array.__dlpack__(max_version=max_version)

    def __getitem__(self, index):
        return DeviceArray(self.array[index])

    def __array_namespace__(self):
        def on_device(make):
            return lambda first, *rest, dtype: DeviceArray(
                make(getattr(first, "array", first), *rest, dtype=dtype)
            )

        return SimpleNamespace(
            **{n: on_device(getattr(np, n)) for n in ("empty", "full", "asarray")}
        )
