"""Finds the user's line, and the module, behind an op or an exception.

OneFlow stores the Python stack with each op, as text. To get module paths into that text too, each
module runs under a frame whose function is named after its path.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import re
import runpy
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

from oneflow_iree.support.errors import Diagnostic, Error, Source

_MODULE_FRAME_FILE = "<oneflow-iree module>"
_STRING = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_FRAME = re.compile(rf"Python Stack\[-\d+\]: {_STRING} at {_STRING}: line (\d+);")
_CPP_FRAME = re.compile(r'^\s*File ".*", line \d+, in (.*)(?:\n {4}.*)?', re.MULTILINE)
# What OneFlow's more obscure messages mean.
_EXPLANATIONS = {
    r"input_tensor->is_eager\(\)": (
        "the program uses a tensor that an earlier trace left in a library or in a queue; keep "
        "caches in attributes, globals or an lru_cache, which a trace leaves as they were"
    ),
    "TracedNumber": (
        "data-dependent value: this call needs a number that is known while tracing, and not a "
        "tensor's value; use a function that takes tensors"
    ),
    "inconsistent attributes": (
        "this call mixes global and local tensors; make the inputs global with to_global(), as the "
        "weights are, and use local tensors inside ofi.cond, ofi.while_loop and ofi.scan"
    ),
    "<No error message>": (
        "OneFlow cannot trace this call as it is; if the function was imported by its name, as "
        "`from oneflow import select` does, call it as flow.select or flow.stft instead"
    ),
    "in CalcConvOut": "the input is too small for a convolution's kernel",
    "cur job not leave before": "it calls an nn.Graph; compile that graph, or call its modules",
    "only valid in eager|Only eager scalar|A lazy tensor can not|a oneflow bug|slice.*is_lazy": (
        "data-dependent shape or value: this call needs a tensor's values, which are not known "
        "while tracing; use flow.where, pass the size explicitly, or do it outside the model"
    ),
}
_OWN_FOLDER = str(Path(__file__).parents[1]) + "/"
_NOT_USER_CODE = (_OWN_FOLDER, contextlib.__file__, runpy.__file__, sysconfig.get_path("scripts"))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"
_LONGEST_MESSAGE = 400

ADOPTED: set[str] = set()
"""The libraries that a forked child follows as part of the program."""

Frame = tuple[str, str, int]
"""A function's name, its file and the current line."""

_failures: ContextVar[list[Exception] | None] = ContextVar("failures", default=None)

_CAUGHT = "the program catches that error, and would go on as it does not in eager"
_ENDINGS = (dis.opmap["RETURN_VALUE"], dis.opmap["YIELD_VALUE"])


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def caller_named(module_path: str) -> Callable[..., Any]:
    """A function that calls its first argument, and marks the stack with `module_path`."""
    code = _call.__code__.replace(co_name=module_path, co_filename=_MODULE_FRAME_FILE)
    return FunctionType(code, {})


def parse_stack(text: str) -> list[Frame]:
    """The frames in an op's `loc`, outermost first."""
    return [
        (_unquote(name), _unquote(file), int(line)) for name, file, line in _FRAME.findall(text)
    ]


def source_of(frames: Iterable[Frame]) -> Source:
    file, line, module_path = "", 0, ""
    oneflow_folder = getattr(sys.modules.get("oneflow"), "__path__", [_OWN_FOLDER])[0] + "/"
    for name, frame_file, frame_line in frames:
        if frame_file == _MODULE_FRAME_FILE:
            module_path = name
        elif _is_users(frame_file, oneflow_folder) and not (file and _is_library_file(frame_file)):
            file, line = frame_file, frame_line
    return Source(file, line, module_path)


def here() -> Source:
    """The user's line that is running."""
    return _source_in([*traceback.walk_stack(sys._getframe())][::-1])


def source_of_error(error: BaseException) -> Source:
    """The user's line that raised it."""
    return _source_in(traceback.walk_tb(error.__traceback__))


def _source_in(stack: Iterable[tuple[FrameType, int]]) -> Source:
    return source_of((x.f_code.co_name, x.f_code.co_filename, line or 0) for x, line in stack)


@contextlib.contextmanager
def as_user_error(activity: str) -> Iterator[None]:
    """Turn an exception in the user's program into a short `Error` at the user's line."""
    try:
        yield
    except Exception as error:
        source = source_of_error(error)
        if not isinstance(error, Error):
            raise Error(f"{activity} failed: {summary_of(error)}", source) from error
        found = error.diagnostics
        raise Error(d if d.source.file else Diagnostic(d.message, source) for d in found) from None


def is_programs(namespace: Mapping[str, Any]) -> bool:
    """Whether a Python module is part of the program: the user's own, or a library of models."""
    name, file = str(namespace.get("__name__")), str(namespace.get("__file__") or "")
    package = name.partition(".")[0]
    if package in ("oneflow", "oneflow_iree") or not namespace:
        return name.startswith("oneflow_iree.models.")
    if "-packages/" in file:
        return package in ADOPTED or _uses_oneflow(package)
    return not (file.startswith(_STANDARD_LIBRARY) if file else package in sys.stdlib_module_names)


def _is_library_file(file: str) -> bool:
    names = ("numpy", *ADOPTED)
    return any(f"-packages/{name}{end}" in file for name in names for end in ("/", ".py"))


@functools.cache
def _uses_oneflow(package: str) -> bool:
    modules = [x for name, x in sys.modules.copy().items() if name.partition(".")[0] == package]
    return any(
        issubclass(type(value), ModuleType)
        and str(vars(value).get("__name__")).partition(".")[0] == "oneflow"
        for module in modules
        for value in list(getattr(module, "__dict__", {}).values())
    )


def is_about_tracing(error: Exception) -> bool:
    """Whether a call failed because a traced tensor has no values."""
    return summary_of(error).removeprefix("Error: ").startswith("data-dependent")


def summary_of(error: Exception) -> str:
    for pattern, explanation in _EXPLANATIONS.items():
        if re.search(pattern, str(error)):
            return explanation
    # OneFlow's messages are coloured and carry a C++ stack, of which only the last name helps.
    text = re.sub(r"\x1b\[[\d;]*m|\nError Type: .*", "", str(error))
    functions = _CPP_FRAME.findall(text)
    message = " ".join(_CPP_FRAME.sub("", text).split()).removeprefix("Error: ")
    place = f" in OneFlow's {functions[-1]}" if functions and message.startswith("(") else ""
    return f"{type(error).__name__}: {message[:_LONGEST_MESSAGE]}{place}"


@functools.lru_cache(maxsize=4096)
def _unquote(literal: str) -> str:
    return str(ast.literal_eval(literal))


@functools.lru_cache(maxsize=4096)
def _is_users(file: str, oneflow_folder: str) -> bool:
    if file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file:
        return False
    return not file.startswith(("<oneflow-iree", *_NOT_USER_CODE, oneflow_folder))


def note_failure(error: Exception) -> None:
    """A call may fail only in a trace, and the program's own `try` would hide that it did."""
    if (failures := _failures.get()) is not None and error not in failures:
        failures.append(error)


@contextlib.contextmanager
def refusals_noted() -> Iterator[None]:
    """Raise in the end what the hooks have noted, if the program caught it."""
    failures: list[Exception] = []
    token = _failures.set(failures)
    try:
        yield
    finally:
        _failures.reset(token)
    for error in filter(is_about_tracing, failures):
        # The outermost frame caught it. `logging` may, and then only prints a complaint.
        catcher, _ = next(traceback.walk_tb(error.__traceback__))
        source = source_of_error(error)
        if source.file and catcher.f_globals.get("__name__") != "logging":
            raise caught(source, "needs a tensor's values, which are not known while tracing")


def caught(source: Source, cause: str = "fails only while tracing") -> Error:
    return Error(f"this call {cause}; {_CAUGHT}; remove the `try` to see how to avoid it", source)


@contextlib.contextmanager
def failing_lines() -> Iterator[list[Source]]:
    """The program's lines where a call of OneFlow raises. It slows the program down."""
    lines: list[Source] = []

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        caller: FrameType | None = None
        if event == "c_exception":
            owner = type(argument.__self__).__module__
            caller = frame if "oneflow" in f"{argument.__module__} {owner}" else None
        elif event == "return" and frame.f_code.co_code[frame.f_lasti] not in _ENDINGS:
            is_oneflows = str(frame.f_globals.get("__name__")).startswith("oneflow")
            caller = frame.f_back if is_oneflows and frame.f_code.co_name != "__getattr__" else None
        if caller and is_programs(caller.f_globals):
            lines.append(Source(caller.f_code.co_filename, caller.f_lineno))

    earlier = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield lines
    finally:
        sys.setprofile(earlier)
