"""What all ops share: checked parameters, arrays by name, and the choice of backend."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache, cached_property
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from normviz.allocator import check_room
from normviz.errors import InputError
from normviz.geometry.arrays import (
    FLOAT64,
    Array,
    Arrays,
    DType,
    Shape,
    as_numpy,
    float_array,
    has_float_type,
    is_device_array,
)
from normviz.geometry.backend import Backend
from normviz.geometry.indices import index_array
from normviz.geometry.record import Record
from normviz.ops.arguments import (
    check_like_result,
    check_names,
    check_out,
    deliver,
)
from normviz.ops.fields import from_text, to_text
from normviz.textbook.program import Runner

BACKENDS = ("numba", "opencl", "reference")


@dataclass(frozen=True, repr=False)
class Op:
    """An op holds its parameters. Arrays go in and come out by name."""

    name: ClassVar[str]  # on the command line
    title: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]]  # the first is the tensor; see also `required`
    # Optional inputs that change what the op is for, each with the output that it brings.
    # Probes and pages make them up only when asked.
    extras: ClassVar[Mapping[str, str]] = {}
    result: ClassVar[str] = "y"  # the output that `out=` receives
    backward_inputs: ClassVar[tuple[str, ...]] = ("dy",)  # besides `inputs`

    def __post_init__(self) -> None:
        for f in fields(self):
            object.__setattr__(
                self, f.name, f.metadata["kind"].check(f.name, getattr(self, f.name))
            )

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.settings())
        return f"{type(self).__name__}({arguments})"

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> Self:
        """The op for NAME=VALUE texts, as on the command line and in links."""
        known = {f.name: f for f in fields(cls)}
        needed = [name for name, f in known.items() if f.default is MISSING]
        check_names(cls.name, "parameter", settings, known, needed)
        return cls(**{name: from_text(text) for name, text in settings.items()})

    @staticmethod
    def from_torch(module: Any) -> "Op":
        """The op that a PyTorch module says it is, in its present mode: training or eval.

        Args:
            module: a norm or a pool of torch.nn, a subclass of one, or a class of another
                library that is named after a norm, such as LlamaRMSNorm.
        """
        op: Op = import_module("normviz.ops.from_torch").from_module(module)
        return op

    @staticmethod
    def from_onnx(node: Any, rank: int | None = None) -> "Op":
        """The op of an ONNX node, with ONNX's defaults for the attributes that it leaves out.

        Args:
            node: one of `model.graph.node`.
            rank: how many axes x has. A layer norm whose axis is not negative needs it.
        """
        op: Op = import_module("normviz.ops.from_onnx").from_node(node, rank)
        return op

    def settings(self) -> dict[str, str]:
        """The parameters that differ from their defaults, as `from_settings` reads them."""
        values = ((f, getattr(self, f.name)) for f in fields(self))
        return {f.name: to_text(value) for f, value in values if value != f.default}

    @cached_property
    def has_lesson_pieces(self) -> bool:
        """Is a parameter set that only the textbook kernels have?"""
        return any(
            f.metadata["lesson"] and getattr(self, f.name) != f.default for f in fields(self)
        )

    @property
    def required(self) -> tuple[str, ...]:
        return self.inputs[:1]

    @property
    def all_inputs(self) -> tuple[str, ...]:
        return (*self.inputs, *self.extras)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.result,)

    def outputs_for(self, inputs: Iterable[str]) -> tuple[str, ...]:
        """What `forward` returns when it is given the inputs of these names."""
        return self.outputs + tuple(self.extras[name] for name in inputs if name in self.extras)

    def y_type(self, x_type: DType) -> DType:
        return x_type

    def input_shapes(self, shape: Shape) -> dict[str, Shape]:
        """The shape of every input, given that of the first."""
        return {self.inputs[0]: shape}

    def forward(
        self,
        x: Any = None,
        *,
        backend: str = "numba",
        out: Array | None = None,
        device: str | None = None,
        record: Record | None = None,
        tuned: bool = True,
        **arrays: Any,
    ) -> Arrays:
        """Run the op, and return its outputs by name.

        Args:
            x: the tensor. Folding has none, and takes `conv_weight`.
            backend: "numba", "opencl", or "reference" for numpy in float64. With "opencl",
                pyopencl arrays stay on their device, and the outputs are such arrays too.
            out: an array to receive y. It may be x itself.
            device: which OpenCL device, as `normviz doctor` lists them.
            record: a `Record` to fill with the device, the times and a trace.
            tuned: False runs the textbook kernels, as lesson pieces and traces do anyway.
            arrays: the other inputs, which `op.inputs` lists. Norms take `weight` and `bias`,
                and batch norm also `running_mean` and `running_var`. Layer norm and RMSNorm
                take a `residual`: they normalise x + residual, and return that as `sum`.
        """
        task, plain = Pass(self), tuned and out is None and device is None and record is None
        if plain and (repeated := _repeated(task, backend, x, arrays)):
            return repeated
        given = self._gather(x, arrays, self.all_inputs, self.required, backend)
        if getattr(out, "is_cpu", False) and not getattr(out, "requires_grad", False):
            out = as_numpy(out)  # a PyTorch tensor, whose memory this shares
        try:
            if backend != "reference":
                return self._run(task, backend, device, record, tuned, given, out)
            results = in_float64(self._reference_forward, given)
        except MemoryError:
            raise self._too_large(given) from None
        if out is not None:
            # An `out` that suits the other backends suits this one, and rounds its result.
            exact = getattr(out, "dtype", None) == FLOAT64
            stored = FLOAT64 if exact else self.y_type(given[self.inputs[0]].dtype)
            check_out(out, results[self.result].shape, stored)
            results[self.result] = deliver(results[self.result], out)
        return results

    def backward(
        self,
        x: Any = None,
        *,
        backend: str = "numba",
        fixed_stats: bool = False,
        device: str | None = None,
        record: Record | None = None,
        tuned: bool = True,
        **arrays: Any,
    ) -> Arrays:
        """Return the gradients by name: `dx`, and `dweight`, `dbias`, `dresidual` for those given.

        Args:
            x: the tensor that the forward pass was given.
            fixed_stats: treat a norm's mean and variance as constants.
            arrays: `dy`, the other forward inputs and, if they were saved, a norm's `mean` and
                `var` or a max pool's `indices`.

        `backend`, `device`, `record` and `tuned` are as in `forward`.
        """
        task = Pass(self, backward=True, fixed_stats=bool(fixed_stats))
        plain = tuned and device is None and record is None
        if plain and (repeated := _repeated(task, backend, x, arrays)):
            return repeated
        self._check_differentiable()
        known, needed = self.all_inputs + self.backward_inputs, (*self.required, "dy")
        given = self._gather(x, arrays, known, needed, backend)
        try:
            if backend != "reference":
                return self._run(task, backend, device, record, tuned, given, None)
            return in_float64(lambda a: self._reference_backward(a, fixed_stats), given)
        except MemoryError:
            raise self._too_large(given) from None

    def _gather(
        self,
        x: Any,
        arrays: dict[str, Any],
        known: tuple[str, ...],
        needed: tuple[str, ...],
        backend: str,
    ) -> Arrays:
        arrays["x"] = x
        given = {}
        for name, value in arrays.items():
            if value is not None:
                if name not in known:
                    check_names(self.name, "array", {name: value}, known, ())
                given[name] = _checked(name, value, backend)
        for name in needed:
            if name not in given:
                check_names(self.name, "array", given, known, needed)
        return given

    def _run(
        self,
        task: "Pass",
        name: str,
        device: str | None,
        record: Record | None,
        tuned: bool,
        given: Arrays,
        out: Array | None,
    ) -> Arrays:
        """Run a pass on the backend of this name."""
        if name not in BACKENDS:
            raise InputError(f"backend is {name!r}; it must be one of {', '.join(BACKENDS)}")
        if device is not None and name != "opencl":
            raise InputError(f'device is {device!r}, but only backend="opencl" has devices')
        tuned = tuned and not self.has_lesson_pieces and (record is None or record.trace is None)
        tuned = tuned and self.has_tuned_kernel(given[self.inputs[0]].shape)

        def on_backend(arrays: Arrays, out: Array | None, device: str | None) -> Arrays:
            backend = _backend_type(name, tuned)(device, record)
            backend.admit(arrays[self.inputs[0]].nbytes)
            return task.run(backend, arrays, out)

        if name == "opencl":
            results: Arrays = _opencl().call(task, tuned, given, out, device, record, on_backend)
            return results
        if tuned and out is None and record is None:
            replayed: Arrays | None = _numba().call(task, given)
            if replayed:
                return replayed
        return on_backend(given, out, device)

    def has_tuned_kernel(self, shape: Shape) -> bool:
        """Is there one for x of this shape? If not, the textbook kernels run."""
        return True

    def _too_large(self, given: Arrays) -> InputError:
        name = self.inputs[0]
        return InputError(
            f"{name} has shape {given[name].shape}, and {self!r} on it needs more memory than "
            "this machine has; run it on part of the batch"
        )

    def _check_differentiable(self) -> None:
        """Raise InputError if these parameters have no backward pass."""

    def _forward(self, backend: Backend | Runner, a: Arrays, out: Array | None) -> Arrays:
        raise NotImplementedError

    def _backward(self, backend: Backend | Runner, a: Arrays, fixed_stats: bool) -> Arrays:
        raise NotImplementedError

    def _reference_forward(self, a: Arrays) -> Arrays:
        raise NotImplementedError

    def _reference_backward(self, a: Arrays, fixed_stats: bool) -> Arrays:
        raise NotImplementedError


class Pass(NamedTuple):
    """One pass of an op. The backends keep the launches that each has needed, to replay them."""

    op: Op
    backward: bool = False
    fixed_stats: bool = False

    @property
    def tensor(self) -> str:
        return self.op.inputs[0]

    @property
    def result(self) -> str:
        return self.op.result

    def run(self, backend: Backend | Runner, arrays: Arrays, out: Array | None = None) -> Arrays:
        if self.backward:
            return self.op._backward(backend, arrays, self.fixed_stats)
        return self.op._forward(backend, arrays, out)

    def check_out(self, out: Any, shape: Shape, dtype: DType) -> None:
        (check_out if isinstance(out, np.ndarray) else check_like_result)(out, shape, dtype)


def _repeated(task: Pass, backend: str, x: Any, arrays: dict[str, Any]) -> Arrays | None:
    """A call that is like an earlier one, which passed every check, skips them to start sooner."""
    replays = _numba if backend == "numba" else _opencl if backend == "opencl" else None
    if not (replays and replays.cache_info().currsize):  # no call has loaded it yet
        return None
    try:
        return replays().repeat(task, arrays | {"x": x})  # type: ignore[no-any-return]
    except MemoryError:  # the ordinary way says which array was too large
        return None


def _checked(name: str, value: Any, backend: str) -> Array:
    """An input as a numpy array, unless it is a pyopencl array that may stay on its device."""
    if backend == "opencl" and is_device_array(value):
        if not value.dtype.isnative:
            raise InputError(f"{name} is byte-swapped; swap it back before it goes to the device")
        suits = value.dtype.kind in "iu" if name == "indices" else has_float_type(value)
        if suits:
            return value  # type: ignore[no-any-return]
    return index_array(value) if name == "indices" else float_array(name, value)


@cache
def _opencl() -> Any:
    import_module("normviz.opencl.devices").working()  # without a driver pyopencl may not load
    return import_module("normviz.opencl.replay.calls")


@cache
def _numba() -> Any:
    return import_module("normviz.cpu.tuned.replay")


@cache
def _backend_type(
    name: str, tuned: bool
) -> Callable[[str | None, Record | None], Backend | Runner]:
    """Imported on first use: numba and pyopencl each take longer to load than most calls."""
    module, kind = {
        ("numba", True): ("cpu.tuned.backend", "NumbaBackend"),
        ("numba", False): ("cpu.textbook_runner", "NumbaRunner"),
        ("opencl", True): ("opencl.tuned.backend", "OpenCLBackend"),
        ("opencl", False): ("opencl.textbook", "OpenCLRunner"),
    }[name, tuned]
    return getattr(import_module(f"normviz.{module}"), kind)  # type: ignore[no-any-return]


def in_float64(formula: Callable[[Arrays], Arrays], arrays: Arrays) -> Arrays:
    check_room(4 * 8 * max(a.size for a in arrays.values()))  # the input, the result and two steps
    with np.errstate(all="ignore"):  # NaN and inf are results here, not accidents
        results = formula({name: a.astype(np.float64, copy=False) for name, a in arrays.items()})
    return {name: np.asarray(result, order="C") for name, result in results.items()}
