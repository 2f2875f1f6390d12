"""Turns a learner's Python into the Python that the sandbox runs. Nothing is run here.

Monty lets a class define arithmetic but not comparison or truth, so those become calls of
guest/support.py. In a GPU-style kernel, each access also says its line, and the functions that
wait at a barrier become coroutines.
"""

import ast
from collections.abc import Collection
from typing import Any, NamedTuple

from normviz.sandbox.notes import SYNTAX, CodeError, Note, admit
from normviz.syntax_trees import parse

GUEST = "normviz.sandbox.guest"
MODULES = {name: f"{GUEST}.{name}_module" for name in ("numpy", "numba", "math")}
TEXTBOOK = "normviz.cpu.textbook"  # its modules may be imported too
ORDERINGS = ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq


class Program(NamedTuple):
    text: str
    lines: dict[int, int]  # the learner's line for each statement's line in `text`
    parameters: list[str]  # of the function to call
    imports: list[str]  # the textbook's modules that it asks for


def rewrite(source: str, function: str, offered: Collection[str], kernel: bool = False) -> Program:
    """Raises CodeError unless `source` defines `function`, taking only the names `offered`."""
    admit(source)
    try:
        tree = parse(source)
        parameters = _parameters(tree, function, offered)
        if kernel:
            _KernelRewriter(_waiting_functions(tree) | {function}).visit(tree)
        text = _with_numbers_rewritten(tree)
        pairs = zip(_statements(parse(text)), _statements(tree), strict=True)
    except SyntaxError as error:
        where = (error.lineno,) if error.lineno else ()
        raise CodeError(Note(f"{type(error).__name__}: {error.msg}", where, SYNTAX)) from None
    except (RecursionError, MemoryError):
        raise CodeError(Note("The code is nested too deeply.", kind=SYNTAX)) from None
    except ValueError as error:  # such as a lone surrogate, which is no character
        raise CodeError(Note(f"The code cannot be read: {error}", kind=SYNTAX)) from None
    lines = {new.lineno: old.lineno for new, old in pairs}
    modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return Program(text, lines, parameters, [m for m in modules if m.startswith(TEXTBOOK)])


def rewrite_module(source: str) -> str:
    """One of normviz's own files, made fit for the sandbox."""
    return _with_numbers_rewritten(parse(source))


def _with_numbers_rewritten(tree: ast.Module) -> str:
    return ast.unparse(ast.fix_missing_locations(_NumberRewriter().visit(tree)))


def last_function(source: str) -> str:
    """The name of the last function that `source` defines. In a starter, it is the one to call."""
    return [node.name for node in parse(source).body if isinstance(node, ast.FunctionDef)][-1]


def _statements(tree: ast.AST) -> list[ast.stmt]:
    found = [tree] if isinstance(tree, ast.stmt) else []
    for child in ast.iter_child_nodes(tree):
        found += _statements(child)
    return found


def _parameters(tree: ast.Module, function: str, offered: Collection[str]) -> list[str]:
    definitions = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == function]
    if not definitions:
        raise CodeError(Note(f"Keep a function named {function}: the page calls it.", kind=SYNTAX))
    signature = definitions[-1].args
    for required in signature.args[: len(signature.args) - len(signature.defaults)]:
        if required.arg not in offered:
            text = f"Nothing here is called {required.arg}. It may take: {', '.join(offered)}."
            raise CodeError(Note(text, (required.lineno,), SYNTAX))
    return [given.arg for given in signature.args + signature.kwonlyargs if given.arg in offered]


def _call(function: str, *arguments: Any) -> ast.Call:
    """A call of a name from runner.py's prelude. Arguments are nodes, or else constants."""
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    return ast.Call(ast.Name(f"_nv_{function}", ast.Load()), nodes, [])


def _condition(test: ast.expr) -> ast.expr:
    return _call("condition", test)


class _NumberRewriter(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if not all(isinstance(op, ORDERINGS) for op in node.ops):
            return node
        if len(node.ops) == 1:
            return _call("compare", type(node.ops[0]).__name__, node.left, node.comparators[0])
        return ast.Compare(_condition(node.left), node.ops, [*map(_condition, node.comparators)])

    def _visit_test(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = _condition(node.test)
        return node

    visit_If = visit_IfExp = visit_Assert = _visit_test

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.test = _call("goes_round", node.lineno, node.test)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = [*map(_condition, node.ifs)]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        node.values[:-1] = map(_condition, node.values[:-1])
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            node.operand = _condition(node.operand)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "bool":
            node.args = [*map(_condition, node.args)]
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        node.value = self.visit(node.value)
        if node.format_spec:
            node.value = _call("shown", node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        old = ast.Name(node.target.id, ast.Load())
        new = _call("updated", old, ast.BinOp(old, node.op, node.value))
        return ast.copy_location(ast.Assign([node.target], new), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr == "T" and isinstance(node.ctx, ast.Load):
            return ast.Call(ast.Attribute(node.value, "transpose", ast.Load()), [], [])
        return node

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        for alias in node.names:
            if alias.name in MODULES:
                alias.name, alias.asname = MODULES[alias.name], alias.asname or alias.name
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        node.module = MODULES.get(node.module or "", node.module)
        return node


def _called_name(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _waiting_functions(tree: ast.Module) -> set[str]:
    """`barrier`, and every function that calls it, directly or through others."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    calls = {function.name: set(map(_called_name, ast.walk(function))) for function in functions}
    waiting = {"barrier"}
    while more := {name for name, called in calls.items() if called & waiting} - waiting:
        waiting |= more
    return waiting


class _KernelRewriter(ast.NodeTransformer):
    def __init__(self, waiting: set[str]) -> None:
        self.waiting = waiting
        self.may_wait = False  # is the node being visited directly inside a `def`?

    def visit(self, node: ast.AST) -> Any:
        outside = self.may_wait
        if isinstance(node, ast.FunctionDef | ast.Lambda | ast.GeneratorExp):
            self.may_wait = isinstance(node, ast.FunctionDef)
        rewritten = super().visit(node)
        self.may_wait = outside
        if isinstance(node, ast.stmt) and outside:
            return [ast.copy_location(ast.Expr(_call("at", node.lineno)), node), rewritten]
        return rewritten

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.generic_visit(node)
        if node.name not in self.waiting:
            return node
        return ast.copy_location(ast.AsyncFunctionDef(**dict(ast.iter_fields(node))), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id == "barrier":
            raise CodeError(Note("Call it, with brackets: barrier()", (node.lineno,), SYNTAX))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if (name := _called_name(node)) not in self.waiting:
            return node
        if not self.may_wait:
            text = f"Call {name}() from a function made with def. The page launches the kernel."
            raise CodeError(Note(text, (node.lineno,), SYNTAX))
        return ast.Await(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = _call("at", node.lineno, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        """The store comes last, after the right side may have run other lines."""
        self.generic_visit(node)
        node.value = _call("at", node.lineno, node.value)
        return node
