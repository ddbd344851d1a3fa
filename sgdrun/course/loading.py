"""Loading just as much of a student's file as some of its functions need.

A solution also loads MNIST, trains for minutes and draws figures, often with no `__main__` guard and with
packages that the grader lacks. So only the top-level statements that the functions depend on are run.
"""

import __future__

import ast
import symtable
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Statement:
    """A top-level statement, with the global names that it reads and those that it sets or changes."""

    def __init__(self, node: ast.stmt) -> None:
        self.node, self.text = node, ast.unparse(node)
        table = symtable.symtable(self.text, "<solution>", "exec")
        inner = [symbol for scope in _scopes(table) for symbol in scope.get_symbols() if symbol.is_global()]
        self.reads = {
            symbol.get_name() for symbol in (*table.get_symbols(), *inner) if symbol.is_referenced()
        }
        self.imports = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_imported()}
        self.sets = self.imports | {
            symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()
        }
        self.sets_when_called = {symbol.get_name() for symbol in inner if symbol.is_assigned()}
        self.is_definition = isinstance(node, FUNCTIONS)

    def changes(self, modules: set[str]) -> set[str]:
        """Names changed by `name[i] = ...` or `name.method(...)`. Of a module's calls, only settings count."""
        changed = set()
        for node in () if self.is_definition else ast.walk(self.node):
            if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
                changed.add(_root(node))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                is_setting = node is self.node and self.reads <= modules
                if isinstance(node.value.func, ast.Attribute) and (
                    is_setting or _root(node.value) not in modules
                ):
                    changed.add(_root(node.value))
        return changed


def _scopes(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    for child in table.get_children():
        yield child
        yield from _scopes(child)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _statements(tree: ast.Module) -> Iterator[Statement]:
    for node in tree.body:
        if isinstance(node, ast.Import):  # `import mnist, numpy` is two
            yield from (Statement(ast.copy_location(ast.Import([alias]), node)) for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            yield Statement(node)


def _needed(statements: list[Statement], wanted: Iterable[str]) -> list[Statement]:
    modules = {name for statement in statements for name in statement.imports}
    setters = {name: s.sets_when_called for s in statements if s.is_definition for name in s.sets}
    effects = {}
    for statement in statements:
        called = () if statement.is_definition else statement.reads & setters.keys()
        effects[statement] = statement.sets.union(
            statement.changes(modules), *(setters[name] for name in called)
        )

    names, chosen = set(wanted), set[Statement]()
    more = [s for s in statements if s.text.startswith("sys.path.") or s.text.endswith(" import *")]
    while more := more or [s for s in statements if s not in chosen and effects[s] & names]:
        chosen.update(more)
        names.update(*(statement.reads for statement in more))
        more = []
    return [statement for statement in statements if statement in chosen]


class Solution:
    """A file's namespace. The student's own modules beside it are loaded in the same sparing way."""

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        self.failures: dict[str, BaseException] = {}  # by name, why the statement that would set it failed
        self.mentioned = set(wanted)  # all that the code so far may ask of a module
        solution = self

        class Loader(SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                solution.run(module)

        sys.path.insert(0, str(path.parent))
        sys.path_importer_cache[str(path.parent)] = FileFinder(str(path.parent), (Loader, [".py"]))
        self.module = sys.modules["__solution__"] = ModuleType("__solution__")
        self.module.__file__ = str(path)
        self.run(self.module)

    def run(self, module: ModuleType) -> None:
        path = str(module.__file__)
        needed = _needed(list(_statements(ast.parse(Path(path).read_bytes(), path))), self.mentioned)
        for statement in needed:
            self.mentioned |= statement.reads
            for node in ast.walk(statement.node):
                if isinstance(node, ast.Attribute | ast.alias):
                    self.mentioned.add(node.attr if isinstance(node, ast.Attribute) else node.name)
        for statement in needed:
            # Annotations are left unevaluated, since they may name a package that is missing.
            code = compile(
                ast.Module([statement.node], []), path, "exec", __future__.annotations.compiler_flag
            )
            try:
                exec(code, vars(module))
            except (Exception, SystemExit) as error:
                self.failures |= dict.fromkeys(statement.sets, error)
