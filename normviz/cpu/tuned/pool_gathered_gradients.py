"""Max pooling's backward pass from saved indices, where few windows overlap and channels are many.

Each element asks the windows over it whether it won there. That takes whole vectors and writes dx
once, where `pool_saved_gradients` adds each dy by itself.

An index that lies in its window is found by exactly one element. So the outputs, less the wins that
were found, are the stray indices.
"""

from typing import Any

from normviz.cpu.tuned.pool_arguments import Arrays, Plan, Tile, steps_to, windows_over
from normviz.cpu.tuned.simd.arrays import filled, prefetch_near
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import only, sum_lanes, vectors, where, wide

AHEAD = 512  # outputs to prefetch


@helper
def gather(p: Plan, a: Arrays, plane: int, h: int, w: int) -> Any:
    """dx = Σ dy over the windows that position (h, w) won. Returns the wins in each lane."""
    rows, columns = windows_over(p.h, h, h + 1), windows_over(p.w, w, w + 1)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    pitch = p.w.out * p.C
    first = (plane * p.h.out + rows.start) * pitch + columns.start * p.C
    ahead = first + (height - 1) * pitch + AHEAD
    position = h * p.w.size + w
    out = (plane * p.h.size * p.w.size + position) * p.C
    zero = all_wins = filled(a.dy, 0.0)
    for i in vectors(0, p.C):
        prefetch_near(a.dy, i + ahead)
        prefetch_near(a.indices, i + ahead)
        total = wins = zero
        # The compiler knows these counts, and not height or width, so it unrolls only them.
        for down in range(steps_to(p.h.kernel, p.h.stride)):
            for along in range(steps_to(p.w.kernel, p.w.stride)):
                if down < height and along < width:
                    window = i + (first + down * pitch + along * p.C)
                    won = a.indices[window] == position
                    total += where(won, a.dy[window], zero)
                    wins += where(won, 1.0, zero)
        a.dx[i + out] = total
        all_wins += only(i, wins)
    return all_wins


def gather_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    wins = wide(filled(a.dy, 0.0))
    for plane in t.planes:
        for h in t.h:
            for w in t.w:
                wins += gather(p, a, plane, h, w)
    a.strays[t.worker] -= int(sum_lanes(wins))
    if t.h.start == 0 and t.w.start == 0:  # one tile of each plane counts its outputs
        a.strays[t.worker] += len(t.planes) * p.h.out * p.w.out * p.C
