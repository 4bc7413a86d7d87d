"""Writing a few rows to a CPU tensor again and again, as a KV cache does for each token.

Asking two tensors the twenty questions that a safe write needs takes half as long as PyTorch's
whole write. So the answers for a kind of write are kept, and one call tells if they still hold.
"""

from collections.abc import Callable
from itertools import count

from torch import Tensor, is_inference_mode_enabled

from stridecut.arrays.adapter import Array, Spec
from stridecut.arrays.adapters.torch import memory, native
from stridecut.arrays.adapters.torch.plain import increment_version, is_plain, is_watched, matcher
from stridecut.raw_memory import array_at

MOST_BYTES, ROW_BYTES = 64 * 1024, 64
_WRITES_PER_LESSON = 15  # so that kinds which never recur pay little; odd, as writes come in pairs

type Write = Callable[[Tensor, Spec, object], bool]

known: list[Write] = []
"""For the latest kinds, a function that makes a write of that kind, and tells if it did."""
_writes = count(1)


def learn(x: Tensor, value: object) -> None:
    """Take note of a write that `native.assign` has checked and made."""
    if next(_writes) % _WRITES_PER_LESSON or type(value) is not Tensor:
        return
    if (
        all([is_plain(t) and not (memory.on_gpu(t) or t.requires_grad) for t in (x, value)])
        and x.dtype is value.dtype
        and ROW_BYTES <= value.nbytes <= MOST_BYTES
        and value.ndim
        and value.shape[-1] * value.itemsize >= ROW_BYTES
        and (is_alike := matcher(x, value))
    ):
        known[:] = [_writer(x, value, is_alike), *known[:1]]


def _writer(like: Tensor, like_value: Tensor, is_alike: Callable[[Tensor, object], bool]) -> Write:
    _, shape, strides, itemsize = memory.region_of(like)
    _, value_shape, value_strides, _ = memory.region_of(like_value)
    reach, size = native.span(like), native.span(like_value)
    word, forward_index = memory.WORDS[itemsize], native.forward_index
    # The matcher takes an inference tensor outside that mode for an ordinary one inside it.
    inference = is_inference_mode_enabled()

    def write(x: Tensor, spec: Spec, value: Array) -> bool:
        if (
            not is_alike(x, value)
            or is_watched()
            or (inference and not is_inference_mode_enabled())
        ):
            return False
        try:
            index, to, source = forward_index(spec), x.data_ptr(), value.data_ptr()
            if (
                index is None
                or -size < source - to < reach
                or reach + x.storage_offset() * itemsize > x.untyped_storage().nbytes()
                or size + value.storage_offset() * itemsize > value.untyped_storage().nbytes()
            ):
                return False
            rows = array_at(source, value_shape, word, value_strides)
            array_at(to, shape, word, strides)[index] = rows
        except Exception:  # nothing was written; the general way words the error
            return False
        increment_version((x,))
        return True

    return write
