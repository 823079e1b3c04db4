"""Finds out whether a program can notice how its arguments were passed.

Most cannot tell `f(x, x)` from `f(x, y)`, one order of keywords from another, or a dict from one of
a subclass, and one trace then serves for all. Python has no hook for `is` or `isinstance`, so this
reads the code that the program runs.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow, is_tensor
from oneflow_iree.support.trees import CLASSES, ORDER, OVERRIDES, REPEATS, TreeSpec

_OURS = ("oneflow_iree.", "_oneflow_iree_autoload")
_BLIND = sys.stdlib_module_names | {"google"}
"""These packages know nothing of tensors, and our own hooks call them."""
_ASKING_BUILTINS = ("type", "isinstance", "getattr", "hasattr", "vars", "dir", "callable", "repr")
_ASKING_NAMES = ("__class__", "suppress", "is_dataclass", "getattr_static", "getmembers")
_BASIC_CLASSES = (
    *("Tensor", "Module", "ndarray", "tuple", "list", "dict", "OrderedDict"),
    *("bool", "int", "float", "str"),
)


@contextmanager
def watch_argument_use(inputs: TreeSpec) -> Iterator[dict[str, str]]:
    """Afterwards it says where the code may depend on each of `trees.MANNERS`."""
    noticed: dict[str, str] = {}
    if not (possible := inputs.possible_manners()):
        yield noticed
        return
    ran: dict[CodeType, dict[str, Any]] = {}
    keywords = set(inputs.children[1].keys)

    def on_event(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            ran[frame.f_code] = frame.f_globals
            if frame.f_code.co_flags & inspect.CO_VARKEYWORDS and _collects(frame, keywords):
                noticed.setdefault(ORDER, _place(frame.f_code, frame.f_lineno))

    def on_hash(tensor: Any) -> int:
        caller = sys._getframe(1)
        if tensor.is_lazy and not _module_of(caller.f_globals).startswith(_OURS):
            noticed.setdefault(REPEATS, _place(caller.f_code, caller.f_lineno))
        return int(plain_hash(tensor))

    tensor_class, earlier = import_oneflow().Tensor, sys.getprofile()
    plain_hash, tensor_class.__hash__ = tensor_class.__hash__, on_hash
    sys.setprofile(on_event)
    try:
        yield noticed
    finally:
        was_replaced = sys.getprofile() is not on_event
        sys.setprofile(earlier if callable(earlier) else None)
        getattr(earlier, "enable", bool)()  # cProfile's is no function.
        tensor_class.__hash__ = plain_hash
    for code, variables in ran.items():
        if line := line_comparing_objects(code, variables):
            noticed.setdefault(REPEATS, _place(code, line))
        if CLASSES in possible and (line := _line_asking_for_classes(code, _module_of(variables))):
            noticed.setdefault(CLASSES, _place(code, line))
    noticed[OVERRIDES] = "any code"
    for manner in possible if was_replaced else ():
        noticed.setdefault(manner, "code that ran under a profiler of its own")
    for manner in noticed.keys() - possible:
        del noticed[manner]


def _place(code: CodeType, line: int) -> str:
    return f"{code.co_filename}:{line}"


def _module_of(variables: Mapping[str, Any]) -> str:
    return str(variables.get("__name__"))


def _is_blind(module: str) -> bool:
    return module.startswith(_OURS) or module.partition(".")[0] in _BLIND


def _collects(frame: FrameType, keywords: set[str]) -> bool:
    """Whether its `**kwargs` has several of the call's keywords. OneFlow only passes them on."""
    module = _module_of(frame.f_globals)
    if len(keywords) < 2 or _is_blind(module) or module.startswith("oneflow."):
        return False
    collected = frame.f_locals.get(inspect.getargs(frame.f_code).varkw or "")
    return isinstance(collected, dict) and len(keywords.intersection(collected)) > 1


def line_comparing_objects(code: CodeType, variables: Mapping[str, Any]) -> int | None:
    tests = [] if _is_blind(_module_of(variables)) else _identity_tests(code)
    return next((line for line, names in tests if _can_be_argument(names, variables)), None)


def _line_asking_for_classes(code: CodeType, module: str) -> int | None:
    """Or one that catches errors: what a subclass adds, its base fails to do."""
    if module == "functools" and code.co_name == "dispatch":
        return code.co_firstlineno
    if _is_blind(module) or module.partition(".")[0] in ("oneflow", "numpy"):
        return None
    steps, line = list(dis.get_instructions(code)), code.co_firstlineno
    for index, step in enumerate(steps):
        line = step.starts_line or line
        is_asking = step.opname == "LOAD_GLOBAL" and step.argval in _ASKING_BUILTINS
        if (
            (is_asking and not _is_basic_test(steps[index:]))
            or (step.opcode in dis.hasname and step.argval in _ASKING_NAMES)
            or step.opname in ("SETUP_FINALLY", "MATCH_CLASS")
        ):
            return line
    return None


def _is_basic_test(steps: list[dis.Instruction]) -> bool:
    """Whether they begin as `isinstance(x, (list, flow.Tensor))` does."""
    if steps[0].argval != "isinstance" or steps[1].opname not in ("LOAD_FAST", "LOAD_DEREF"):
        return False
    for step, following in itertools.pairwise(steps[2:]):
        if step.opname not in ("LOAD_GLOBAL", "LOAD_ATTR", "BUILD_TUPLE"):
            return step.opname == "CALL_FUNCTION" and step.arg == 2
        is_class = step.opname != "BUILD_TUPLE" and following.opname != "LOAD_ATTR"
        if is_class and step.argval not in _BASIC_CLASSES:
            return False
    return False


def _can_be_argument(names: list[str], variables: Mapping[str, Any]) -> bool:
    if not names:
        return True
    value = variables.get(names[0])
    for attribute in names[1:]:
        if not isinstance(value, ModuleType | type):
            return True
        value = inspect.getattr_static(value, attribute, None)
    return is_tensor(value) or isinstance(value, tuple | list | dict)


@functools.lru_cache(maxsize=4096)
def _identity_tests(code: CodeType) -> list[tuple[int, list[str]]]:
    """Each one's line, and the dotted name that it compares with if that is a global's."""
    steps, line = list(dis.get_instructions(code)), code.co_firstlineno
    tests: list[tuple[int, list[str]]] = []
    for index, step in enumerate(steps):
        line = step.starts_line or line
        is_id = step.opname == "LOAD_GLOBAL" and step.argval == "id"
        if is_id or (step.opcode in dis.hasname and step.argval in ("is_", "is_not")):
            tests.append((line, []))
        if step.opname != "IS_OP":
            continue
        start = index - 1
        while steps[start].opname == "LOAD_ATTR":
            start -= 1
        root, *rest = steps[start : index + 1]
        is_straight = not any(x.is_jump_target for x in rest)
        if is_straight and root.opname == "LOAD_GLOBAL":
            tests.append((line, [x.argval for x in steps[start:index]]))
        elif not (is_straight and root.opname == "LOAD_CONST"):
            tests.append((line, []))
    return tests
