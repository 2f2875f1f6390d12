"""Findings that a kernel read or wrote at other addresses."""

from collections.abc import Iterable, Iterator
from itertools import chain, permutations, takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import FLOAT64, Array, Shape
from normviz.verification.findings import drawings
from normviz.verification.findings.finding import STRAYS, Finding, Mismatch
from normviz.verification.findings.fitting import nearest_entries

RUN = 10  # neighbouring outputs whose source is sought together
SHORTEST_RUN = 5
RUNS = 5  # that are sought in one output
LAG_SEARCH = 2**17  # elements that are correlated to find an offset
BLOCKS = (4, 8, 16)  # channels that libraries pack together, as in NC4HW4


class Trace(NamedTuple):
    """Along `axis`, `seen` is a line in the elements of `source` that it was computed from."""

    name: str  # of the input
    seen: Array  # shaped like the output
    source: Array  # shaped like that input
    axis: int
    starts: dict[int, Array] | None = None  # per axis, the input's index for each output's

    def addresses(self, index: Iterable[Array]) -> Array:
        """Where in the source these outputs are due to read."""
        moved = [self.starts[a][i] if a in (self.starts or ()) else i for a, i in enumerate(index)]  # type: ignore[index]
        strides = [prod(self.source.shape[a + 1 :]) for a in range(self.source.ndim)]
        return np.asarray(sum(i * stride for i, stride in zip(moved, strides, strict=True)))


def reshaped(m: Mismatch) -> Iterator[Finding]:
    """The right values in an array of another shape."""
    got, due = m.got.shape, m.expected.shape
    if m.got.size == m.expected.size and m.explained_by(m.expected.reshape(got)):
        text = f"{m.name} holds the right values in the right order, in shape {got}, not {due}"
        yield m.finding("misplaced", text, shape=got)


def _orders(shape: Shape) -> list[tuple[int, ...]]:
    """Every other order of the axes that moves an element, the nearest to their own first."""
    long = [a for a, n in enumerate(shape) if n > 1]
    orders = []
    for chosen in list(permutations(long))[1:] if len(long) <= 5 else ():
        moved = iter(chosen)
        orders.append(tuple(next(moved) if a in long else a for a in range(len(shape))))
    return sorted(orders, key=lambda order: np.count_nonzero(np.diff(order) != 1))


def _rearrangements(array: Array) -> Iterator[tuple[Array, str]]:
    """The array's memory with its axes in another order, each as a flat view or a copy."""
    for order in _orders(array.shape):
        yield array.transpose(order), f"with its axes in the order {order}"
        stored = array.reshape([array.shape[a] for a in order])
        yield stored.transpose(np.argsort(order)), f"as if its axes lay in the order {order}"
    for lanes in (k for k in (2, 4, 8) if array.size % k == 0):
        yield array.reshape(-1, lanes)[:, ::-1], f"with each vector of {lanes} reversed"
    for size in (k for k in BLOCKS if array.ndim > 2 and array.shape[1] % k == 0):
        N, plane = len(array), prod(array.shape[2:])
        yield array.reshape(N, -1, size, plane).swapaxes(2, 3), f"with axis 1 in blocks of {size}"
        packed = array.reshape(N, -1, plane, size).swapaxes(2, 3)
        yield packed, f"as if axis 1 lay in blocks of {size}"
    for axis in (a for a, n in enumerate(array.shape) if n > 1):
        yield np.flip(array, axis), f"backwards along axis {axis}"


def _shifted(array: Array, lag: int) -> Array:
    """Element i is element i + lag, or NaN where there is none."""
    flat, moved = array.ravel(), np.full(array.size, np.nan)
    moved[max(-lag, 0) : array.size - max(lag, 0)] = flat[max(lag, 0) : array.size + min(lag, 0)]
    return moved.reshape(array.shape)


def _lag(trace: Trace) -> int:
    """The offset at which the source correlates best with what is seen."""
    count = min(trace.seen.size, LAG_SEARCH)
    at = trace.addresses(np.unravel_index(np.arange(count), trace.seen.shape))
    inside = (at >= 0) & (at < min(trace.source.size, 4 * LAG_SEARCH))
    if inside.sum() < 2:
        return 0
    n = int(min(trace.source.size, 2 * at[inside].max() + 2))

    def whitened(values: Array) -> Array:
        """Signs of differences: they ignore each set's mean and scale, and smooth trends."""
        return np.nan_to_num(np.sign(np.diff(values, append=np.nan)))

    seen = np.zeros(n)
    seen[at[inside]] = whitened(trace.seen.flat[:count])[inside]
    size = 1 << (2 * n).bit_length()
    spectrum = np.fft.rfft(whitened(trace.source.flat[:n]), size) * np.fft.rfft(seen, size).conj()
    best = int(np.fft.irfft(spectrum, size).argmax())
    return best if best < n else best - size


def explains_part(m: Mismatch, values: Array) -> bool:
    """The same as `explained_by`, for values that are NaN where they are unknown."""
    known = ~np.isnan(values)
    mended = known & m.bad
    if np.count_nonzero(mended) < max(np.count_nonzero(m.bad) / 5, 4):
        return False
    missed = np.count_nonzero(known & ~m.close(values))
    varied = np.unique(m.got[mended][:64]).size > 3
    return bool(missed <= STRAYS * np.count_nonzero(mended) and varied and m.nearer(values))


def moved_output(m: Mismatch) -> Iterator[Finding]:
    """The right values, in other places."""
    if m.got.size != m.expected.size or m.got.size < 4:
        return
    glance = np.flatnonzero(m.bad)[:: max(m.got.size // 16, 1)][:16]
    for values, how in _rearrangements(m.expected):
        near = np.abs(values.flat[glance] - m.got.flat[glance]) <= m.room.flat[glance]
        if near.mean() > 0.7 and m.explained_by(values.reshape(m.got.shape)):
            yield m.finding("misplaced", f"{m.name} is the right result {how}", rearranged=how)
            return
    if not m.check.shape_ok:
        return
    lag = _lag(Trace(m.name, m.got, m.expected, -1))
    if 0 < abs(lag) < m.got.size and explains_part(m, _shifted(m.expected, lag)):
        text = f"{m.name} holds the right values, but each lies {_moved(-lag)}"
        yield m.finding("misplaced", text, offset=-lag)


def _moved(lag: int) -> str:
    elements = "1 element" if abs(lag) == 1 else f"{abs(lag):,} elements"
    return f"{elements} {'later' if lag > 0 else 'earlier'}"


def _dense_memory(array: Array) -> Iterator[tuple[Array, str]]:
    """What a kernel sees if it ignores the strides or the offset of a view."""
    base = array.base
    if not array.flags.c_contiguous:
        yield array.ravel("K"), "in the order of its memory, ignoring its strides"
    if isinstance(base, np.ndarray) and base.dtype == array.dtype and base.size > array.size:
        memory, offset = base.ravel("K"), (array.ctypes.data - base.ctypes.data) // array.itemsize
        if offset > 0:
            yield memory[: array.size], f"from the start of its buffer, {offset:,} elements early"
        if not array.flags.c_contiguous and 0 <= offset <= base.size - array.size:
            yield memory[offset : offset + array.size], "as if it were dense, ignoring its strides"


def misread_input(m: Mismatch, traces: list[Trace]) -> Iterator[Finding]:
    """An output that is right for an input read in another order, or from another start."""
    for trace in traces:
        lag, name, array = _lag(trace), trace.name, m.inputs[trace.name]
        if 0 < abs(lag) < array.size and explains_part(m, m.rerun({name: _shifted(array, lag)})):
            text = f"{m.name} is right for {name} read {_moved(lag)}"
            due = np.arange(max(-lag, 0), array.size - max(lag, 0))[: drawings.COLUMNS]
            drawing = drawings.reads(name, array, due, due + lag, "The port")
            yield m.finding("misplaced", text, drawing, input=name, offset=lag)
            return
    names = [n for n in (m.case.op.inputs[0], "dy") if n in m.inputs]
    views = ((n, *way) for n, array in m.case.op_inputs.items() for way in _dense_memory(array))
    orders = ((n, *way) for n in names for way in _rearrangements(m.inputs[n]))
    for name, values, how in takewhile(lambda _: m.may_rerun(), chain(views, orders)):
        if m.explained_by(m.rerun({name: values.astype(FLOAT64).reshape(m.inputs[name].shape)})):
            text = f"{m.name} is right for {name} read {how}"
            yield m.finding("misplaced", text, input=name, rearranged=how)
            return


def _find_run(run: Array, noise: float, source: Array, step: int) -> int | None:
    """Where source[i], source[i + step], ... lie on one line with `run`, if anywhere."""
    count = source.size - (run.size - 1) * step
    if count < 1:
        return None
    low, high = int(run.argmin()), int(run.argmax())
    share = (run - run[low]) / (run[high] - run[low])  # of the way from the least to the greatest
    room = 2 * noise / (run[high] - run[low])
    if not room ** (run.size - 2) * source.size < 1e-4:  # too coarse to rule out chance
        return None
    least, greatest = (source[k * step :][:count] for k in (low, high))
    starts, reach = None, greatest - least
    for k in (k for k in range(run.size) if k not in (low, high)):
        part = slice(None) if starts is None else starts
        off = source[k * step :][:count][part] - least[part] - share[k] * reach[part]
        keep = np.abs(off) < room * reach[part]
        starts = np.flatnonzero(keep) if starts is None else starts[keep]
    return int(starts[0]) if starts is not None and starts.size == 1 else None


def _wrong_runs(m: Mismatch, axis: int) -> Iterator[tuple[Array, ...]]:
    """Runs of wrong elements along an axis, from all over the output."""
    wrong, length = np.flatnonzero(m.bad), m.got.shape[axis]
    starts = wrong[np.linspace(0, wrong.size - 1, 2 * RUNS + 1).astype(int)[1::2]]
    for start in dict.fromkeys(starts.tolist()):
        index = np.unravel_index(start, m.got.shape)
        line = m.bad[(*index[:axis], slice(None), *index[axis + 1 :])]
        edges = np.flatnonzero(~line)
        low = edges[edges < index[axis]].max(initial=-1) + 1
        high = edges[edges > index[axis]].min(initial=length)
        size = min(RUN if high - low > 2 * RUN else SHORTEST_RUN + 1, high - low)
        first = max(min(index[axis] - index[axis] % size, high - size - 1), low)
        if size >= SHORTEST_RUN:
            along = np.arange(first, first + size)
            yield tuple(along if a == axis else np.full(size, i) for a, i in enumerate(index))


def located_runs(m: Mismatch, trace: Trace) -> Iterator[Finding]:
    """Follow runs of the output back to where they came from, whatever the rule was."""
    shape, source = trace.source.shape, trace.source.ravel()
    strides = {prod(shape[a:]) for a in range(1, len(shape) + 1)} | set(shape)
    found: list[tuple[tuple[Array, ...], Array, int, int]] = []
    tried = 0
    for index in _wrong_runs(m, trace.axis):
        due, run = trace.addresses(index), trace.seen[index]
        if not np.isfinite(run).all() or np.unique(run).size < SHORTEST_RUN:
            continue
        own = int(due[1] - due[0])
        noise = np.max(m.room[index] * np.abs(run).max() / np.abs(m.got[index]).max())
        steps = [own, *([found[-1][3]] if found else sorted(strides | {2 * own}))]
        tried += 1
        for step in dict.fromkeys(step for step in steps if step > 0):
            start = _find_run(run, 2 * noise, source, step)
            if start is not None:
                if (start, step) == (due[0], own):
                    return  # it read the right elements, and did something else with them
                found.append((index, due, start, step))
                break
        if tried == 3 and not found:
            return
    if not found or len(found) < tried / 3:
        return
    index, due, start, step = found[0]
    first = m.element(int(np.ravel_multi_index([i[0] for i in index], m.got.shape)))
    read, own = start + step * np.arange(due.size), int(due[1] - due[0])

    def place(address: int, stride: int) -> str:
        where = [int(i) for i in np.unravel_index(max(address, 0), shape)]
        return f"{trace.name}{where}" + (f" in steps of {stride:,}" if step != own else "")

    if trace.name == m.name:
        text = f"{first} and its neighbours hold the values that belong at {place(start, step)}"
    else:
        text = (
            f"{first} and its neighbours come from {place(start, step)}, not {place(due[0], own)}"
        )
    array = m.inputs.get(trace.name, m.expected)
    drawing = drawings.reads(trace.name, array, due.clip(0), read, first)
    facts = {"input": trace.name, "offset": start - due[0], "stride": step}
    yield m.finding("misplaced", text, drawing, **facts)


def scrambled(m: Mismatch) -> Iterator[Finding]:
    """Wrong elements that each hold the right value of another element."""
    wrong = np.flatnonzero(m.bad & np.isfinite(m.got))[:256]
    got, room = m.got.flat[wrong], m.room.flat[wrong]
    right = m.expected.ravel()
    # Where right values repeat, as the shares of one window do, a match says nothing of places.
    if np.unique(got).size < 3 or np.unique(right[wrong]).size < 0.9 * wrong.size:
        return
    values = np.stack([got, got + 5 * room])  # the second row shows how many match by chance
    sources = nearest_entries(right, values)
    (hit, chance), source = np.abs(right[sources] - values) <= room, sources[0, 0]
    if hit.mean() > 0.95 and chance.mean() < 0.3:
        example = f"{m.element(wrong[0])} holds that of {m.element(source)}"
        yield m.finding("misplaced", f"the wrong elements hold other elements' values: {example}")
