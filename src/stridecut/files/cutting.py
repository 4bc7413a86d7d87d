"""The public functions that cut files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stridecut.api.spec import Spec
from stridecut.files.job import Job, Progress, TensorCut
from stridecut.files.reading import choose, open_checkpoint
from stridecut.files.rules import Destination, Rule, Rules, read_rules
from stridecut.files.tensor import Checkpoint
from stridecut.output import AnyPath


class Cut(NamedTuple):
    """What was written. `dtype` is a name, such as `"float32"` or `"bfloat16"`."""

    shape: tuple[int, ...]
    dtype: str


def cut(
    source: AnyPath,
    spec: Spec,
    output: AnyPath,
    tensor: str | None = None,
    progress: Progress | None = None,
) -> Cut:
    """Write a slice of one tensor to a new `.npy` or `.safetensors` file, in bounded memory.

    `source` is a `.npy`, `.npz`, `.safetensors` or HDF5 file, a Zarr folder, or the index of a
    checkpoint. `tensor` names the tensor, if there is a choice. `progress(done, total)` is called
    with counts of bytes. Raises `SliceError` for bad input, and `OSError` as the system does; the
    output then stays as it was.

    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/in.npy", np.zeros((4, 6), "float32"))
    ...     cut(f"{folder}/in.npy", "[1:, ::-2]", f"{folder}/out.npy")
    Cut(shape=(3, 3), dtype='float32')
    """
    names = [] if tensor is None else [tensor]
    (written,) = cut_tensors(source, spec, output, tensors=names, progress=progress)
    return Cut(written.after, written.dtype)


def cut_tensors(
    source: AnyPath,
    spec: Spec,
    output: AnyPath | None,
    *,
    tensors: Sequence[str],
    shards: int | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[TensorCut]:
    """Write one slice of each named tensor, or of the only one, to one file for each shard."""
    destination, rule = Destination.of(output, shards), Rule.of("*", spec, shards)
    with open_checkpoint(Path(source), tensors) as whole:
        chosen = choose(whole, tensors)
        merged = replace(chosen.files[0], tensors=chosen.tensors)
        job = Job(Checkpoint(whole.path, [merged]), [rule], destination)
        return job.run(whole.paths, dry_run, progress)


def cut_checkpoint(
    source: AnyPath,
    rules: Rules,
    output: AnyPath | None,
    *,
    shards: int | None = None,
    tensors: Iterable[str] = (),
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[TensorCut]:
    """Write a whole checkpoint, with each tensor cut by the first rule that matches its name.

    `rules` maps globs to specs, or lists them as `"GLOB=SPEC"`. Other tensors are copied, or if
    `tensors` names some, only those are kept. `shards` makes that many outputs, with `{shard}` in
    `output`; specs may then use `shard` and `shards`. For an index of several files, `output` is a
    folder. With `dry_run`, nothing is written and `output` may be `None`. Fails as `cut` does, and
    then changes no output.

    >>> import tempfile, numpy as np
    >>> part = "[axis_size * shard // shards : axis_size * (shard + 1) // shards]"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/in.npz", weight=np.zeros((5, 3)), bias=np.zeros(3))
    ...     output = folder + "/{shard}.safetensors"
    ...     written = cut_checkpoint(f"{folder}/in.npz", {"w*": part}, output, shards=2)
    >>> [(tensor.name, tensor.after) for tensor in written]
    [('weight', (2, 3)), ('bias', (3,)), ('weight', (3, 3)), ('bias', (3,))]
    """
    destination, parsed = Destination.of(output, shards), read_rules(rules, shards)
    names = [tensors] if isinstance(tensors, str) else list(tensors)
    with open_checkpoint(Path(source), names) as whole:
        chosen = choose(whole, names) if names else whole
        return Job(chosen, parsed, destination).run(whole.paths, dry_run, progress)
