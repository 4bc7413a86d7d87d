"""The `squeeze` and `unsqueeze` that finish what a framework's slice op cannot do."""

from collections.abc import Sequence

from stridecut.dialects.base.op import Op
from stridecut.dialects.base.writing import AxisRange, Plan, Wish
from stridecut.dialects.numpy import Squeeze, Unsqueeze


def reshapes(
    wishes: Sequence[Wish], last: Plan, vanished: int = 0, scalars: bool = True
) -> list[Op]:
    """Return the ops that remove and add the axes that the `last` slice did not.

    That slice has also dropped its first `vanished` axes, whether or not they were wanted.
    Without `scalars`, no tensor on the way may be one.
    """
    done = [part.axis for part in last.entries if type(part) is AxisRange and part.pick]
    inserted = None in last.entries
    removed: list[int] = []
    added: list[int] = []
    sliced = final = 0  # axes so far, after the slice and in the result
    gap = None
    for wish in wishes:
        if wish is None:
            if not inserted:
                added.append(final)
            sliced += inserted
            final += 1
        elif wish is ...:
            gap = sliced, final
        elif wish.axis not in done:
            if 0 <= wish.axis < vanished:
                added += [] if wish.pick else [final]
            else:
                removed += [sliced] if wish.pick else []
                sliced += 1
            final += not wish.pick
    if not scalars and len(removed) == sliced and removed and added:
        del removed[-1], added[-1]
    if gap is not None:  # axes past it are counted from the back
        removed = [axis if axis < gap[0] else axis - sliced for axis in removed]
        added = [axis if axis < gap[1] else axis - final for axis in added]
    ops: list[Op] = [Squeeze.trusted(removed)] if removed else []
    return ops + [Unsqueeze.trusted(added)] if added else ops
