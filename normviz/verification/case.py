"""One thing to check: an op, its inputs, and the outputs that a port computed from them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from normviz.errors import InputError
from normviz.files import digits_of
from normviz.files.digits import Digits
from normviz.geometry.arrays import (
    FLOAT64,
    FLOATS,
    Array,
    Arrays,
    DType,
    as_numpy,
    float_array,
    type_name,
)
from normviz.ops import Op
from normviz.ops.arguments import check_names, check_shape
from normviz.verification.rounding import Precision, holds_only, roundoff

GRADIENTS = ("dx", "dweight", "dbias", "dresidual")
STATISTICS = ("mean", "var", "rstd")
# The outputs that are as large as a tensor.
TENSORS = ("y", "indices", "dx", "folded_weight", "sum", "dresidual")


@dataclass(frozen=True, eq=False)
class Case:
    op: Op
    inputs: Arrays  # with dy, those of the backward pass too
    outputs: Arrays
    fixed_stats: bool = False
    digits: Mapping[str, Digits] = field(default_factory=dict)  # of arrays that came as text

    @property
    def x(self) -> Array:
        return self.inputs[self.op.inputs[0]]

    @cached_property
    def op_inputs(self) -> Arrays:
        """The inputs as the op takes them: a saved rstd becomes var = 1/rstd² − eps."""
        inputs = dict(self.inputs)
        if (rstd := inputs.pop("rstd", None)) is not None:
            with np.errstate(all="ignore"):
                inputs["var"] = rstd.astype(FLOAT64) ** -2 - getattr(self.op, "eps", 0)
        return inputs

    def float64_inputs(self) -> Arrays:
        """A residual is added to x here, so that all that follows sees an ordinary norm."""
        inputs = {name: np.asarray(a, FLOAT64, order="C") for name, a in self.op_inputs.items()}
        if "residual" in inputs:
            inputs["x"] = inputs["x"] + inputs.pop("residual")
        return inputs

    def changed(self, names: Collection[str], change: Callable[[Array], Array]) -> "Case":
        def each(arrays: Arrays) -> Arrays:
            return {name: change(a) if name in names else a for name, a in arrays.items()}

        return replace(self, inputs=each(self.inputs), outputs=each(self.outputs))

    @property
    def forward_inputs(self) -> Arrays:
        return {name: a for name, a in self.inputs.items() if name in self.op.all_inputs}

    @property
    def checks_forward(self) -> bool:
        return any(name not in GRADIENTS for name in self.outputs)

    @property
    def checks_backward(self) -> bool:
        return any(name in GRADIENTS for name in self.outputs)

    @property
    def precision(self) -> Precision:
        """That of x, or of the tensor that came out if that is coarser and was not asked for."""
        names = ("dx",) if getattr(self.op, "out_dtype", None) else (self.op.result, "dx")
        types = [self.outputs[name].dtype for name in names if name in self.outputs]
        floats = [self.x.dtype, *(t for t in types if t in FLOATS.values())]
        return Precision(max(floats, key=roundoff))


def gradient_names(op: Op) -> tuple[str, ...]:
    return tuple(n for n in GRADIENTS if n[1:] in op.all_inputs) if "x" in op.inputs else ()


def _with_rstd(names: tuple[str, ...]) -> tuple[str, ...]:
    """Frameworks save rstd = 1/√(var + eps), so it may stand wherever var does."""
    return (*names, "rstd") if "var" in names else names


def input_names(op: Op) -> tuple[str, ...]:
    return op.all_inputs + (_with_rstd(op.backward_inputs) if gradient_names(op) else ())


def output_names(op: Op) -> tuple[str, ...]:
    return _with_rstd(op.outputs_for(op.extras)) + gradient_names(op)


def array_names(op: Op) -> tuple[str, ...]:
    """Every array that `verify` takes for this op."""
    dy = ("dy",) if gradient_names(op) else ()
    return tuple(dict.fromkeys(op.all_inputs + dy + output_names(op)))


def _output(name: str, value: Any, x_type: DType) -> Array:
    """Indices and quantised results are integers. A bare list has no type of its own.

    C and numpy have no bfloat16, so a 16-bit port's 16-bit integers are the bits of its floats.
    """
    value = as_numpy(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
        bits = name != "indices" and value.itemsize == x_type.itemsize == 2
        return np.asarray(value).view(x_type) if bits else np.asarray(value)
    if name == "indices" and not isinstance(value, np.ndarray):
        value = np.asarray(value)
        return value if value.dtype.kind in "iu" else float_array(name, value)
    return float_array(name, value)


def _input(op: Op, name: str, value: Any) -> Array:
    value = as_numpy(value)
    if name == "x" and isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        bits = ". If these are the bits of bfloat16, give x.view(ml_dtypes.bfloat16)"
        raise InputError(
            f"x has type {value.dtype}, and an integer {op.title.lower()} is not covered: it "
            "rounds by rules of its own. If the port itself converts x to a float type, give "
            'it in that type, as x.astype("float32")' + bits * (value.itemsize == 2)
        )
    return float_array(name, value)


def make_case(
    op: Op, inputs: Mapping[str, Any], outputs: Mapping[str, Any], fixed_stats: bool = False
) -> Case:
    if not isinstance(op, Op):
        raise InputError(f"op is {op!r}; it must be an op such as normviz.LayerNorm()")
    inputs, outputs = ({n: a for n, a in d.items() if a is not None} for d in (inputs, outputs))
    check_names(op.name, "array", inputs, input_names(op), op.required)
    check_names(repr(op), "output", outputs, output_names(op), ())
    if not outputs:
        raise InputError(
            f"there is no output to check; give what the port computed: {', '.join(op.outputs)}"
            + (", or dy with dx" if gradient_names(op) else "")
        )
    needs = {name: ("dy", name[1:]) for name in GRADIENTS} | {"sum": ("residual",)}
    for name, sources in needs.items():
        for needed in sources:
            if name in outputs and needed not in inputs:
                raise InputError(f"{name} was given without {needed}, which checking it needs")
    arrays = {name: _input(op, name, value) for name, value in inputs.items()}
    case = Case(
        op,
        arrays,
        {n: _output(n, value, arrays[op.inputs[0]].dtype) for n, value in outputs.items()},
        fixed_stats,
        {name: d for name, value in (inputs | outputs).items() if (d := digits_of(value))},
    )
    if "residual" in inputs:
        check_shape("residual", case.inputs["residual"], case.x.shape, "like x")
    return case


def sort_arrays(op: Op, arrays: Mapping[str, Any], fixed_stats: bool = False) -> Case:
    """Tell inputs from outputs by name.

    `mean`, `var` and `rstd` are results of the forward pass and inputs of the backward pass.
    They are checked unless only gradients are.
    """
    if not isinstance(op, Op):
        return make_case(op, {}, {})
    given = {name: value for name, value in arrays.items() if value is not None}
    if "indices" in given and getattr(op, "return_indices", True) is False:
        raise InputError("indices was given, but return_indices is False; set it to True")
    check_names(op.name, "array", given, array_names(op), op.required)
    inputs = {n: a for n, a in given.items() if n in op.all_inputs or n == "dy"}
    outputs = {n: a for n, a in given.items() if n not in inputs}
    if any(name in given for name in GRADIENTS):
        names = ("mean", "var" if "var" in given else "rstd")
        saved = {name: given[name] for name in names if name in given}
        if len(saved) == len(op.backward_inputs) - 1:
            inputs |= saved
            if op.result not in given:
                outputs = {n: a for n, a in outputs.items() if n not in saved}
    return make_case(op, inputs, outputs, fixed_stats)


def storage_type(dtype: Any, name: str = "dtype") -> DType:
    if type_name(dtype) not in FLOATS:
        raise InputError(f"{name} is {dtype!r}; it must be one of {', '.join(FLOATS)}")
    return FLOATS[type_name(dtype)]


def in_precision(case: Case, precision: DTypeLike) -> Case:
    """The case of a port that ran in `precision`, and whose arrays were widened to be saved."""
    dtype, first = storage_type(precision, "precision"), case.op.inputs[0]
    if first not in case.digits and not holds_only(case.x, dtype):
        raise InputError(
            f"precision is {dtype}, but {first} holds values that {dtype} cannot; "
            f"give {first} as the port saw it"
        )

    def narrowed(arrays: Arrays) -> Arrays:
        return {
            name: a.astype(dtype) if name == first or (wider(a) and holds_only(a, dtype)) else a
            for name, a in arrays.items()
            if name != "indices"
        }

    def wider(array: Array) -> bool:
        return array.dtype in FLOATS.values() and array.itemsize > dtype.itemsize

    outputs = case.outputs | narrowed(case.outputs)
    return replace(case, inputs=narrowed(case.inputs), outputs=outputs)
