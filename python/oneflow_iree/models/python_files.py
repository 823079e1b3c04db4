"""`FILE.py:NAME`: a program defined in the user's own file."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.files import is_library_code, read_bytes

_KINDS = "an nn.Module, an nn.Graph, a function of tensors, or a function that returns one of these"


def program_in_file(path: Path, name: str) -> Any:
    """Run the file, and return the module, graph or function that its `name` is or makes."""
    code = read_bytes(path)
    import_oneflow()
    path = path.absolute()
    with _as_script(path):
        namespace = _run_as_module(code, path)
    if name not in namespace:
        choices = ", ".join(_program_names(namespace)) or "no module, graph or function"
        raise Error(f"'{path.name}' does not define '{name}'; it defines {choices}")
    program = namespace[name]
    if _is_factory(program):
        with _as_script(path):
            program = program()
        name += "()"
    if inspect.isclass(program) and issubclass(program, _module_and_graph()):
        if not _needs_no_arguments(program):
            raise Error(
                f"'{name}' needs arguments ({', '.join(inspect.signature(program).parameters)}): "
                "name an instance, or a function without arguments that returns one"
            )
        with _as_script(path):
            program = program()
    if inspect.isclass(program) or not callable(program):
        raise Error(f"'{name}' is of type {type(program).__name__}; it must be {_KINDS}")
    return program


def parameter_names(program: Any) -> list[str]:
    """Of the arguments that it takes by position."""
    for kind, method in zip(_module_and_graph(), ("forward", "build"), strict=True):
        if isinstance(program, kind):
            program = getattr(program, method)
    try:
        parameters = inspect.signature(program).parameters.values()
    except ValueError:
        return []
    return [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]


def _run_as_module(code: bytes, path: Path) -> dict[str, Any]:
    # A file called `random.py` must not replace the module that everything else has imported.
    module = ModuleType(f"{path.stem}_program" if path.stem in sys.modules else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    return vars(module)


@contextmanager
def _as_script(path: Path) -> Iterator[None]:
    """Give the user's code a script's `sys.path` and `sys.argv`, and shorten what it raises."""
    # The entry stays, since `forward` may import a sibling later.
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    our_arguments, sys.argv = sys.argv, [str(path)]
    try:
        yield
    except SyntaxError as error:
        place = Source(error.filename or str(path), error.lineno or 0)
        raise Error(f"{type(error).__name__}: {error.msg}", place) from error
    except SystemExit as error:
        raise Error(
            'the file exits while it loads: put its script under `if __name__ == "__main__":`',
            _users_line(error, path),
        ) from error
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise Error(f"{type(error).__name__}: {first_line}", _users_line(error, path)) from error
    finally:
        sys.argv = our_arguments


def _users_line(error: BaseException, path: Path) -> Source:
    """The innermost line of the traceback that is in the file, or in the user's code beside it."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file == path or (file.is_relative_to(path.parent) and not is_library_code(file)):
            return Source(frame.filename, frame.lineno or 0)
    return Source(str(path))


def _module_and_graph() -> tuple[type, type]:
    nn = import_oneflow().nn
    return nn.Module, nn.Graph


def _program_names(namespace: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in namespace.items()
        if isinstance(value, _module_and_graph())
        or (callable(value) and getattr(value, "__module__", None) == namespace["__name__"])
    ]


def _is_factory(value: Any) -> bool:
    if not callable(value) or inspect.isclass(value) or isinstance(value, _module_and_graph()):
        return False
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # A built-in op such as `flow.relu` has no signature.
        return False
    takes_any_tensors = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    return _needs_no_arguments(value) and not takes_any_tensors


def _needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True
