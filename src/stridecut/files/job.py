"""One run of `cut`: plan every output and refuse what is wrong, then write them all."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stridecut.arrays.adapters.box import box_for
from stridecut.arrays.adapters.chunks import axes_of
from stridecut.errors import SliceError, quoted
from stridecut.files import index, npy, safetensors
from stridecut.files.rules import Destination, Rule, first_matches
from stridecut.files.tensor import Checkpoint, Tensor, TensorFile, unreadable
from stridecut.files.writing import Writer
from stridecut.output import check_outputs, whole_files

type Progress = Callable[[int, int], object]

_FORMATS = {".npy": npy, ".safetensors": safetensors}


class TensorCut(NamedTuple):
    """A tensor in one output. `rule` is the glob that matched it, or `None` if it was copied."""

    name: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    dtype: str
    rule: str | None
    shard: int
    file: Path


class _Output(NamedTuple):
    """What one input file gives to one shard: its new tensors, and the coordinates they take."""

    path: str
    tensors: list[Tensor]
    slices: list[list[range]]


class Job:
    def __init__(self, checkpoint: Checkpoint, rules: Sequence[Rule], to: Destination) -> None:
        self.checkpoint, self.to = checkpoint, to
        self.rules = first_matches(rules, [tensor.name for tensor in checkpoint.tensors])
        self.has_output = bool(to.paths[0])
        form, shown = _FORMATS.get(Path(to.paths[0]).suffix.lower()), quoted(to.paths[0], 300)
        if checkpoint.index is None and form is None and self.has_output:
            raise SliceError(f"the output {shown} must end in {' or '.join(_FORMATS)}")
        if checkpoint.index is not None and (form or to.paths[0].lower().endswith(".json")):
            raise SliceError(f"a checkpoint in several files is written to a folder, not {shown}")
        self.format = form or safetensors
        self.shards = [
            [self._plan(file, shard) for file in checkpoint.files] for shard in range(len(to.paths))
        ]

    def _name(self, file: TensorFile) -> str:
        return file.path.relative_to(self.checkpoint.path.parent).as_posix()

    def _plan(self, file: TensorFile, shard: int) -> _Output:
        path = self.to.paths[shard]
        if self.checkpoint.index is not None:
            path = os.path.join(path, self._name(file))
        taken = [self._take(file, tensor, shard) for tensor in file.tensors]
        tensors = [tensor for tensor, _ in taken]
        if self.has_output:
            tensors = self.format.as_written(tensors)
        return _Output(path, tensors, [axes for _, axes in taken])

    def _take(self, file: TensorFile, tensor: Tensor, shard: int) -> tuple[Tensor, list[range]]:
        rule, shown = self.rules.get(tensor.name), quoted(tensor.name, 200)
        if tensor.refusal and (rule or not tensor.packed):
            raise unreadable(file.path, f"{shown} cannot be cut, as {tensor.refusal}")
        if rule is None:
            return tensor, list(map(range, (tensor.nbytes,) if tensor.packed else tensor.shape))
        try:
            box = box_for(rule.specs[shard], tensor.shape)
        except SliceError as error:
            raise type(error)(f"cannot cut {shown} of shape {tensor.shape}: {error}") from None
        if len(box.shape) > safetensors.MAX_RANK:
            raise SliceError(f"NumPy cannot hold {shown} with {len(box.shape)} axes")
        return replace(tensor, shape=box.shape), axes_of(box)

    def run(self, inputs: list[Path], dry_run: bool, progress: Progress | None) -> list[TensorCut]:
        indices = dict(self._indices())
        paths = [output.path for outputs in self.shards for output in outputs] + list(indices)
        make_folders = bool(indices) or self.to.folder_per_shard
        if dry_run:
            check_outputs(paths if self.has_output else [], *inputs, make_folders=make_folders)
        elif not self.has_output:
            raise SliceError("give the output with -o, or use --dry-run")
        else:
            with whole_files(paths, *inputs, make_folders=make_folders) as files:
                scratches = dict(zip(paths, files, strict=True))
                self._write(scratches, progress)
                for path, text in indices.items():
                    scratches[path].write_bytes(text.encode())
        return list(self._report())

    def _indices(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the text of each shard's index."""
        if (earlier := self.checkpoint.index) is not None:
            names = list(map(self._name, self.checkpoint.files))
            for folder, outputs in zip(self.to.paths, self.shards, strict=True):
                files = {name: out.tensors for name, out in zip(names, outputs, strict=True)}
                yield os.path.join(folder, self.checkpoint.path.name), index.text(earlier, files)

    def _write(self, scratches: dict[str, Path], progress: Progress | None) -> None:
        total = sum(t.nbytes for outputs in self.shards for out in outputs for t in out.tensors)
        writer = Writer(lambda done: progress and progress(done, total))
        for file, *outputs in zip(self.checkpoint.files, *self.shards, strict=True):
            paths = [scratches[output.path] for output in outputs]
            starts = [
                self.format.write_header(path, output.tensors, file.metadata)
                for path, output in zip(paths, outputs, strict=True)
            ]
            # Each tensor goes to every shard in turn, so that it is fetched or unpacked once.
            for at, tensor in enumerate(file.tensors):
                with tensor.open(paths[0].parent) as reader:
                    for output, path, start in zip(outputs, paths, starts, strict=True):
                        if (new := output.tensors[at]).nbytes:
                            dtypes = tensor.dtype, new.dtype
                            writer.write(reader, output.slices[at], dtypes, path, start[at])

    def _report(self) -> Iterator[TensorCut]:
        globs = {name: rule.glob for name, rule in self.rules.items()}
        for shard, outputs in enumerate(self.shards):
            for file, output in zip(self.checkpoint.files, outputs, strict=True):
                path = Path(output.path)
                for old, new in zip(file.tensors, output.tensors, strict=True):
                    glob = globs.get(old.name)
                    yield TensorCut(
                        old.name, old.shape, new.shape, new.dtype_name, glob, shard, path
                    )
