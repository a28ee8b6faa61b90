"""The allow-list for Python, and the rewriting that puts its work on the meter."""

from __future__ import annotations

import ast
import builtins
from typing import Any

METER = "<meter>"  # not an identifier, so that no chart can name it

BUILTINS: dict[str, Any] = {
    name: getattr(builtins, name)
    for name in """
    abs all any bin bool chr dict divmod enumerate filter float format frozenset hex int isinstance iter len list
    map max min next oct ord pow range repr reversed round set sorted str sum tuple zip
    Exception ArithmeticError AssertionError AttributeError IndexError KeyError LookupError NameError
    OverflowError RuntimeError StopIteration TypeError ValueError ZeroDivisionError
    """.split()  # noqa: SIM905
}

ATTRIBUTES = frozenset(
    """
    name data type sendid origin origintype invokeid actor roles raw location args

    capitalize casefold center count endswith find format index isalnum isalpha isascii isdecimal isdigit
    islower isnumeric isspace isupper join ljust lower lstrip partition removeprefix removesuffix replace rfind
    rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title upper zfill
    encode decode isidentifier isprintable istitle

    append clear copy extend insert pop remove reverse sort fromkeys get items keys popitem setdefault update
    values add difference discard intersection isdisjoint issubset issuperset symmetric_difference union
    difference_update intersection_update

    bit_count bit_length is_integer hex is_finite is_nan is_zero normalize quantize sqrt to_integral_value

    year month day hour minute second microsecond tzinfo days seconds microseconds total_seconds date time
    weekday isoweekday isoformat fromisoformat strftime timestamp fromtimestamp astimezone combine utc
    isocalendar strptime toordinal utcoffset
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
    *(ast.FunctionDef, ast.Return, ast.Global, ast.Nonlocal, ast.NamedExpr),
    *(ast.Match, ast.match_case, ast.MatchValue, ast.MatchSingleton, ast.MatchSequence, ast.MatchMapping),
    *(ast.MatchStar, ast.MatchAs, ast.MatchOr),  # not MatchClass, which reads attributes
)
_REPEATING = (ast.For, ast.While, ast.comprehension, ast.FunctionDef, ast.Lambda)
_GROWING = (ast.Add, ast.Mult, ast.Pow, ast.LShift, ast.Mod)


def bound_names(node: ast.AST) -> list[str]:
    """The names that one node binds or unbinds."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    if isinstance(node, ast.MatchMapping):
        return [node.rest] if node.rest else []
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
            case ast.Try(finalbody=[_, *_]):
                return "finally"  # it could swallow the end of the step
            case ast.arg(arg="In"):
                return "a parameter named In"  # calls by that name are not metered
    return None


def _metered(method: str, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.Call:
    function = ast.Attribute(ast.Name(METER, ast.Load()), method, ast.Load())
    return ast.Call(function, list(args), keywords or [])


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


class Metering(ast.NodeTransformer):
    def __init__(self, tree: ast.AST) -> None:
        # What reads a whole value without growing it is only worth counting where it may be repeated.
        self.repeats = any(isinstance(node, _REPEATING) for node in ast.walk(tree))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        for position, op in enumerate(node.ops if self.repeats else ()):
            if isinstance(op, ast.In | ast.NotIn):
                node.comparators[position] = _metered("scanned", node.comparators[position])
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        copies = isinstance(node.slice, ast.Slice) and isinstance(node.ctx, ast.Load)
        return _metered("sized", node) if copies and self.repeats else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add):
            return node if _is_number(node.left) or _is_number(node.right) else _metered("sized", node)
        if isinstance(node.op, _GROWING):
            return _metered(type(node.op).__name__, node.left, node.right)
        if self.repeats:
            node.left = _metered("sized", node.left)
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

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        # A bare except would also catch the end of the step.
        node.type = node.type or ast.Attribute(ast.Name(METER, ast.Load()), "catchable", ast.Load())
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        # As a raise, since python -O drops assertions, and a chart must do the same in every process.
        self.generic_visit(node)
        error = _metered("assertion", *([node.msg] if node.msg else []))
        return ast.If(node.test, [ast.Pass()], [ast.Raise(error, None)])

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard = node.guard and self.visit(node.guard)  # but a pattern must stay a literal
        node.body = [self.visit(statement) for statement in node.body]
        return node

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.test = ast.BoolOp(ast.And(), [_metered("spend"), node.test])
        return node
