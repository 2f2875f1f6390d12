"""Which array a file holds, guessed from its name."""

import re
from collections.abc import Collection, Sequence

from normviz.ops import Op
from normviz.verification.case import array_names

# Tried in order, on a name's words joined by spaces. The more particular come first.
GRADIENT = r"(?=.*\b(d|g|grad|grads|gradient|diff)\b)"
PATTERNS = {
    "dresidual": rf"\b(dresidual|dres|dskip)\b|{GRADIENT}.*\b(residual|res|skip)\b",
    "sum": r"\b(sum|presum|added)\b|(?=.*\b(new|out|output|updated)\b).*\b(residual|res|skip)\b",
    "residual": r"\b(residual|skip|shortcut)\b",
    "folded_bias": r"(?=.*\b(folded|fused|new|out)\b).*\b(b|bias)\b",
    "folded_weight": r"\b(folded|fused|new|out)\b",
    "conv_bias": r"(?=.*\b(conv|linear|fc)\d*\b).*\b(b|bias)\b",
    "conv_weight": r"\b(conv|linear|fc|kernel|filters?)\b",
    "dweight": rf"\b(dweight|dgamma|dw|dscale)\b|{GRADIENT}.*\b(w|weight|gamma|scale)\b",
    "dbias": rf"\b(dbias|dbeta|db)\b|{GRADIENT}.*\b(b|bias|beta|shift)\b",
    "dy": rf"\b(dy|dout|doutput|upstream)\b|{GRADIENT}.*\b(y|out|output|dst)\b",
    "dx": rf"\b(dx|din|dinp|dinput)\b|{GRADIENT}.*\b(x|in|inp|input|src)\b",
    "new_running_mean": r"(?=.*\b(new|updated|after)\b).*\bmean\b",
    "new_running_var": r"(?=.*\b(new|updated|after)\b).*\bvar(iance)?\b",
    "running_mean": r"(?=.*\b(running|moving|old)\b).*\bmean\b|\brm\b",
    "running_var": r"(?=.*\b(running|moving|old)\b).*\bvar(iance)?\b|\brv\b",
    "mean": r"\b(mean|mu)\b",
    "rstd": r"\b(rstd|invstd|inv std|invstddev|rsigma|rrms|inv rms|invvar)\b",
    "var": r"\b(var|variance)\b",
    "indices": r"\b(indices|index|idx|argmax)\b",
    "weight": r"\b(w|weights?|gamma|scale)\b|^(?!.*\b(d|grad)\b).*\bg$",
    "bias": r"\b(b|bias|beta|shift|offset)\b",
    "y": r"\b(y|out|outputs?|result|got|actual|dst|pred)\b",
    "x": r"\b(x|in|inp|inputs?|src|data|image|img|photo|activations?)\b",
}
# Somebody else's answer, which must never be judged in the port's place.
REFERENCE = r"\b(expect(ed)?|exp|ref|reference|golden|gold|truth|want(ed)?|target|correct)\b"
# ONNX's test data, input_0.pb and so on, is numbered in the order of the op's inputs.
ONNX_INPUTS = ("x", "weight", "bias", "running_mean", "running_var")
ONNX_OUTPUTS = ("y", "indices")
INSTEAD = {"mean": "running_mean", "var": "running_var", "y": "folded_weight"}


def guess_roles(op: Op, names: Sequence[str], taken: Collection[str] = ()) -> list[str | None]:
    """A role for each name (without its suffix), or None. `taken` roles go to no name.

    A role that two names suggest goes to neither, unless one of them is that role exactly.
    """
    known = array_names(op)
    guesses = [_guess(name, known, numbered="input_0" in names) for name in names]
    roles: list[str | None] = []
    for name, guess in zip(names, guesses, strict=True):
        alone = names.count(name) == 1 if name == guess else guesses.count(guess) == 1
        roles.append(guess if alone and guess not in taken else None)
    # A picture or the like with no telling name, when all else has its role, is the tensor.
    first = op.inputs[0]
    if roles.count(None) == guesses.count(None) == 1 and first not in (*guesses, *taken):
        left = roles.index(None)
        roles[left] = None if re.search(REFERENCE, _words(names[left])) else first
    return roles


def suggests_a_role(name: str) -> bool:
    """Is `name` that of an array of some norm or pool? "kernel" more often names source code."""
    patterns = (p for role, p in PATTERNS.items() if not role.startswith(("conv_", "folded_")))
    return any(re.search(pattern, _words(name)) for pattern in patterns)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _guess(name: str, known: Sequence[str], numbered: bool) -> str | None:
    if name in known:
        return name
    if numbered and (found := re.fullmatch(r"(in|out)put_(\d)", name)):
        order = ONNX_INPUTS if found[1] == "in" else ONNX_OUTPUTS
        role = order[int(found[2])] if int(found[2]) < len(order) else None
        return role if role in known else None
    words = _words(name)
    if re.search(REFERENCE, words):
        return None
    for role, pattern in PATTERNS.items():
        if re.search(pattern, words):
            if role in known or INSTEAD.get(role) in known:
                return role if role in known else INSTEAD[role]
            if "running_" in role:  # which must not pass for the statistics of x
                return None
    return None
