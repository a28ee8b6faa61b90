"""The allow-list for Python, and the rewriting that puts its work on the meter."""

from __future__ import annotations

import ast
import builtins
from typing import Any

METER = "<meter>"  # not an identifier, so that no chart can name it

BUILTINS: dict[str, Any] = {
    name: getattr(builtins, name)
    for name in """
    abs all any bool chr dict divmod enumerate float frozenset int isinstance len list max min ord range repr
    reversed round set sorted str sum tuple zip
    Exception ArithmeticError IndexError KeyError LookupError TypeError ValueError ZeroDivisionError
    """.split()  # noqa: SIM905
}

ATTRIBUTES = frozenset(
    """
    name data type sendid origin origintype invokeid actor roles raw location

    capitalize casefold center count endswith find format index isalnum isalpha isascii isdecimal isdigit
    islower isnumeric isspace isupper join ljust lower lstrip partition removeprefix removesuffix replace rfind
    rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title upper zfill

    append clear copy extend insert pop remove reverse sort fromkeys get items keys popitem setdefault update
    values add difference discard intersection isdisjoint issubset issuperset symmetric_difference union

    bit_length is_integer hex is_finite is_nan is_zero normalize quantize to_integral_value

    year month day hour minute second microsecond tzinfo days seconds microseconds total_seconds date time
    weekday isoweekday isoformat fromisoformat strftime timestamp fromtimestamp astimezone combine utc
    """.split()  # noqa: SIM905
)

_SYNTAX = (
    *(ast.Module, ast.Expression, ast.expr_context, ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Starred, ast.Call, ast.keyword),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.JoinedStr, ast.FormattedValue),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Lambda, ast.arguments, ast.arg, ast.comprehension),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
    *(ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete, ast.Pass, ast.Assert, ast.Raise),
    *(ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Try, ast.ExceptHandler),
    *(ast.FunctionDef, ast.Return, ast.Global),
)
_GROWING = (ast.Add, ast.Mult, ast.Pow, ast.LShift, ast.Mod)


def bound_names(node: ast.AST) -> list[str]:
    """The names that one node binds or unbinds."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler):
        return [node.name] if node.name else []
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    return []


def objection(tree: ast.AST) -> str | None:
    """What in the tree is not on the allow-list."""
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX):
            return f"{type(node).__name__} syntax"
        for name in [node.id] if isinstance(node, ast.Name) else bound_names(node):
            if name.startswith("__"):
                return f"the name {name!r}"
        match node:
            case ast.Attribute(attr=attr) if attr not in ATTRIBUTES:
                return f"the attribute {attr!r}"
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                return "assignment to an attribute"
            case ast.Subscript(slice=ast.Slice(), ctx=ast.Store()):
                return "assignment to a slice"
            case ast.FunctionDef(decorator_list=[_, *_]):
                return "a decorator"
            case ast.ExceptHandler(type=None) | ast.Try(finalbody=[_, *_]):
                return "a bare except or a finally"  # either could swallow the end of the step
    return None


def _metered(method: str, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.Call:
    function = ast.Attribute(ast.Name(METER, ast.Load()), method, ast.Load())
    return ast.Call(function, list(args), keywords or [])


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


class Metering(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add):
            return node if _is_number(node.left) or _is_number(node.right) else _metered("sized", node)
        if isinstance(node.op, _GROWING):
            return _metered(type(node.op).__name__, node.left, node.right)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not isinstance(node.op, _GROWING):
            return node
        name, target = ast.Constant(type(node.op).__name__), node.target
        if isinstance(target, ast.Name):
            return ast.Assign(
                [target], _metered("augment", name, ast.Name(target.id, ast.Load()), node.value)
            )
        assert isinstance(target, ast.Subscript)
        return ast.Expr(_metered("augment_item", target.value, target.slice, name, node.value))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "In":
            return node
        return _metered("call", node.func, *node.args, keywords=node.keywords)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts: list[ast.expr] = []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                spec = self.visit(part.format_spec) if part.format_spec else ast.Constant("")
                part = _metered("text", self.visit(part.value), ast.Constant(part.conversion), spec)
            parts.append(part)
        join = ast.Attribute(ast.Constant(""), "join", ast.Load())
        return _metered("call", join, ast.List(parts, ast.Load()))

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _metered("iterate", node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple | ast.List):
            node.value = _metered("iterate", node.value)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _metered("iterate", node.iter)
        return node

    visit_comprehension = visit_For

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.test = ast.BoolOp(ast.And(), [_metered("spend"), node.test])
        return node
