"""Intercepts OneFlow's modules, tensor methods and functions while a trace runs."""

from __future__ import annotations

import collections
import functools
import inspect
import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture import numbers, views
from oneflow_iree.frontend.capture.assignment import assign, copy_into, zero
from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.capture.placements import on_local_tensors, to_local
from oneflow_iree.frontend.capture.scalars import TAKING_NUMBERS, with_numbers
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing, replaced
from oneflow_iree.frontend.sources import caller_named, note_failure
from oneflow_iree.support.errors import Error

Hook = Callable[..., Any]
"""Takes the original function, then that function's arguments."""
OperandCheck = Callable[[Iterable[Any]], None]
"""Sees the positional arguments of each hooked call first."""

_SIZE_READERS = ("size", "numel", "nelement")
_READING_VALUES = (
    *("__bool__", "__float__", "__int__", "__index__", "__array__"),
    *("item", "numpy", "tolist", "is_nonzero"),
)
_TAKING_SIZES = (
    "constant",
    "empty",
    "arange",
    "eye",
    "pad",
    "one_hot",
    "tril",
    "triu",
    "topk",
    "roll",
)

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor iadd isub imul itruediv ipow"
_COMPARISONS = "eq ne lt le gt ge"
_FUNCTIONS = (
    "add add_ sub sub_ mul mul_ div div_ pow fmod floor_divide atan2 addcmul addcdiv where "
    "maximum minimum max min greater greater_equal less less_equal not_equal isclose "
    "logical_and logical_or logical_xor"
)
_BROADCASTING_FUNCTIONS = (
    *(f"__{name}__" for name in f"{_OPERATORS} {_COMPARISONS}".split()),
    *f"{_FUNCTIONS} {_COMPARISONS}".split(),
)

_WRITING_FROM_A_COPY = (
    *("mul_", "div_", "__imul__", "__itruediv__"),
    *("clamp_", "clip_", "clamp_min_", "clamp_max_"),
)
"""Where a tensor requires a gradient. The op then lacks the operand that it overwrites."""

_TENSOR_TABLES = ("_parameters", "_buffers")


@contextmanager
def tracing_hooks(
    watcher: ModuleWatcher, temporaries: Temporaries, check_operands: OperandCheck | None = None
) -> Iterator[None]:
    flow, hooked = import_oneflow(), functools.partial(_hooked, check_operands)
    with ExitStack() as stack:
        warnings.filterwarnings("ignore", "(?s).* is called in a nn.Graph, but not registered")
        stack.callback(_remove_filter, warnings.filters[0])
        stack.enter_context(hooked(flow.nn.Module, "__call__", watcher.call))
        for name, hook in _tensor_hooks().items():
            stack.enter_context(hooked(flow.Tensor, name, hook))
        for namespace in (flow, flow._C):
            for name in _function_hooks().keys() & vars(namespace).keys():
                stack.enter_context(hooked(namespace, name, _function_hooks()[name]))
        for name, replace in views.PROPERTIES.items():
            stack.enter_context(replaced(flow.Tensor, name, replace(getattr(flow.Tensor, name))))
        stack.enter_context(hooked(flow, "tensor", temporaries.create))
        for name in filter(_tensor_hooks().__contains__, _READING_VALUES):
            stack.enter_context(hooked(flow.Tensor, name, temporaries.expose))
        stack.enter_context(hooked(flow.Tensor, "detach", temporaries.detach))
        yield


def _remove_filter(entry: object) -> None:
    """`catch_warnings` would also drop the filters that other threads have added meanwhile."""
    with suppress(ValueError):
        warnings.filters.remove(entry)  # type: ignore[attr-defined]


@functools.cache
def _function_hooks() -> dict[str, Hook]:
    return {
        **dict.fromkeys((*TAKING_NUMBERS, *_TAKING_SIZES), _unchanged),
        **views.FUNCTIONS,
        **dict.fromkeys(_BROADCASTING_FUNCTIONS, _check_broadcast),
        "where": _check_where,
        **dict.fromkeys(_WRITING_FROM_A_COPY, _note_write),
    }


@functools.cache
def _tensor_hooks() -> dict[str, Hook]:
    tensor = import_oneflow().Tensor
    public = (
        name for name in dir(tensor) if not name.startswith("_") and name not in _SIZE_READERS
    )
    native = [name for name in public if inspect.ismethoddescriptor(getattr(tensor, name))]
    hooks: dict[str, Hook] = {
        **_function_hooks(),
        **dict.fromkeys([*native, "__neg__", "__abs__", "__invert__"], _locate),
        **{name: functools.partial(_read_values, name) for name in _READING_VALUES},
        **{name: x for name, x in _function_hooks().items() if x is not _unchanged},
        **views.TENSOR_METHODS,
        "__setitem__": functools.partial(on_local_tensors, assign),
        "copy_": functools.partial(on_local_tensors, copy_into),
        "zero_": zero,
    }
    return {name: hook for name, hook in hooks.items() if hasattr(tensor, name)}


def _hooked(
    check: OperandCheck | None, owner: Any, name: str, hook: Hook
) -> AbstractContextManager[None]:
    original, is_plain = getattr(owner, name), name in ("__call__", "tensor", *_READING_VALUES)

    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return original(*args, **kwargs)
        if check:
            check(args)
        try:
            if is_plain:
                return hook(original, *args, **kwargs)
            return with_numbers(name, functools.partial(hook, original), *args, **kwargs)
        except Exception as error:
            note_failure(error)
            raise

    return replaced(owner, name, function)


def _locate(method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Many tensor methods store no Python stack with their ops, so a mark follows each call."""
    result = method(tensor, *args, **kwargs)
    if is_oneflow_tensor(result):
        mark(Mark.LOCATION, tensor)
    return result


def _unchanged(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _read_values(name: str, method: Hook, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not numbers.is_unknown(tensor):
        with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
            return method(tensor, *args, **kwargs)
    tensor = to_local(tensor) if tensor.is_global else tensor
    if name in ("__bool__", "is_nonzero"):
        return current_call().decide(tensor)
    if name == "item" or (name == "tolist" and tensor.ndim == 0):
        return numbers.item(tensor)
    if name == "__index__":
        return operator.index(numbers.item(tensor))
    found = current_call().type_of(tensor)
    if name == "tolist" and found.is_static and found.size <= numbers.MOST_LISTED:
        return [tensor[index].tolist() for index in range(found.shape[0])]
    frame = sys._getframe()
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    if name not in ("__float__", "__int__"):
        raise Error(numbers.UNKNOWN_VALUE)
    return (float if name == "__float__" else int)(numbers.converted_in(frame, tensor))


def _check_broadcast(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """In a trace, shapes that OneFlow cannot broadcast would abort the process."""
    tensors = list(filter(is_oneflow_tensor, (*args, *kwargs.values())))
    shapes = [tuple(tensor.shape) for tensor in tensors]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise Error(f"cannot broadcast the shapes {' and '.join(map(str, shapes))}") from None
    result = function(*args, **kwargs)
    if tensors:
        mark(Mark.LOCATION, tensors[0])
    return result


def _note_write(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tensors = list(filter(is_oneflow_tensor, (*args, *kwargs.values())))
    if not any(x.requires_grad for x in tensors):
        return _check_broadcast(function, *args, **kwargs)
    target = args[0] if args else kwargs["input"]
    mark(Mark.TARGET, target)
    result = _check_broadcast(function, *args, **kwargs)
    mark(Mark.WRITTEN, target)
    return result


def _check_where(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """OneFlow also aborts if `y` has more axes than both other tensors, so those get as many."""
    given = (*args, *kwargs.values())
    if len(given) != 3 or not all(map(is_oneflow_tensor, given)):
        return _check_broadcast(function, *args, **kwargs)
    y = kwargs.get("y", args[-1] if args else given[-1])
    if sum(x.ndim >= y.ndim for x in given) > 1:
        return _check_broadcast(function, *args, **kwargs)

    def widened(x: Any) -> Any:
        return x if x is y else x.reshape((1,) * (y.ndim - x.ndim) + tuple(x.shape))

    named = {name: widened(x) for name, x in kwargs.items()}
    return _check_broadcast(function, *map(widened, args), **named)


class ModuleWatcher:
    """Names the layers that a trace runs, and their tensors."""

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._modules: list[Any] = []
        self.on_new_module: Callable[[str, Any], object] = lambda *_: None
        self._strided: list[tuple[dict[str, Any], str, Any, Any]] = []
        self._prefixes: collections.Counter[str] = collections.Counter()
        self._tensor_names: dict[int, tuple[str, Any]] = {}
        self._buffers: list[tuple[dict[str, Any], str, Any]] = []
        self.state_dict: dict[str, Any] = {}
        """The tensors of each module's `state_dict`, under all their names."""

    def watch(self, root: Any, prefix: str) -> None:
        self._prefixes[prefix] += 1
        if self._prefixes[prefix] > 1:
            prefix += f"#{self._prefixes[prefix]}"
        for path, module in root.named_modules(prefix=prefix):
            if id(module) not in self._paths:
                self._paths[id(module)] = path
                self._modules.append(module)
                self.on_new_module(path, module)
                self._make_contiguous(module)
                for name, tensor in _tensors_of(module):
                    self._tensor_names.setdefault(id(tensor), (_joined(path, name), tensor))
                table = module._buffers
                self._buffers += [(table, *x) for x in table.items() if is_oneflow_tensor(x[1])]
        self.state_dict |= _saved_tensors(root, prefix)

    def rebound(self) -> Iterator[tuple[dict[str, Any], str, Any]]:
        """Each buffer that now names another tensor like it, with the tensor that it had."""
        counts = collections.Counter(id(tensor) for *_, tensor in self._buffers)
        for table, name, old in self._buffers:
            new: Any = table.get(name)
            is_other = (
                new is not old
                and counts[id(old)] == 1
                and issubclass(type(new), import_oneflow().Tensor)
            )
            if is_other and (new.shape, new.dtype) == (old.shape, old.dtype):
                yield table, name, old

    def name_of(self, tensor: Any) -> str | None:
        return self.name_by_id(id(tensor))

    def name_by_id(self, key: int) -> str | None:
        return self._tensor_names.get(key, (None,))[0]

    def call(self, call: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in self._paths:
            # Functions such as flow.zeros make a module for each call. It is not the user's layer.
            if type(module).__module__.startswith("oneflow.") and _holds_nothing(module):
                return call(module, *args, **kwargs)
            self.watch(module, type(module).__name__)
        return caller_named(self._paths[id(module)])(call, module, *args, **kwargs)

    def is_training(self, path: str) -> bool:
        return any(x.training for x in self._modules if self._paths[id(x)] == path)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            for table, name, tensor, copy in self._strided:
                if table.get(name) is copy:
                    table[name] = tensor

    def _make_contiguous(self, module: Any) -> None:
        attributes = vars(module)
        # OneFlow would make a strided weight contiguous in place, and so untie it from its base.
        with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
            for table in (attributes, *(attributes[name] for name in _TENSOR_TABLES)):
                for name, tensor in table.items():
                    if is_oneflow_tensor(tensor) and not tensor.is_contiguous():
                        table[name] = tensor.detach().contiguous()
                        self._strided.append((table, name, tensor, table[name]))


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _saved_tensors(module: Any, path: str, above: tuple[int, ...] = ()) -> dict[str, Any]:
    """As `state_dict()`, without its hooks."""
    unsaved = module._non_persistent_buffers_set
    tensors = ((name, x) for table in _TENSOR_TABLES for name, x in vars(module)[table].items())
    found = {_joined(path, name): x for name, x in tensors if x is not None and name not in unsaved}
    for name, child in module._modules.items():
        if child is not None and id(child) not in above:
            found |= _saved_tensors(child, _joined(path, name), (*above, id(module)))
    return found


def _holds_nothing(module: Any) -> bool:
    return not module._modules and not _tensors_of(module)


def _tensors_of(module: Any) -> list[tuple[str, Any]]:
    tables = (*(vars(module)[name] for name in _TENSOR_TABLES), vars(module))
    return [(name, x) for table in tables for name, x in table.items() if is_oneflow_tensor(x)]


class Temporaries:
    """Tensors that a program makes from Python values, and the others that Python gets at."""

    def __init__(self) -> None:
        self._tensors: dict[int, Any] = {}
        self._origins: dict[int, tuple[Any, Any]] = {}
        self.read: dict[int, Any] = {}
        """Those whose values Python has read."""

    def __contains__(self, tensor: Any) -> bool:
        return id(tensor) in self._tensors

    def origin_of(self, tensor: Any) -> Any:
        """The tensor that it was detached from, or else itself."""
        return self._origins.get(id(tensor), (tensor,))[0]

    def create(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for given in (x for x in (*args, *kwargs.values()) if is_oneflow_tensor(x)):
            self._note_read(given)
        tensor = function(*args, **kwargs)
        self._tensors[id(tensor)] = tensor
        return tensor

    def expose(self, method: Callable[..., Any], tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Python gets at the tensor's memory, where it would not see a traced write."""
        self._tensors.pop(id(tensor), None)
        if not numbers.is_unknown(tensor):
            self._note_read(tensor)
        return method(tensor, *args, **kwargs)

    def detach(self, method: Callable[..., Any], tensor: Any) -> Any:
        self._tensors.pop(id(tensor), None)
        detached = method(tensor)
        if not detached.is_lazy:
            self._origins[id(detached)] = self.origin_of(tensor), detached
        return detached

    def _note_read(self, tensor: Any) -> None:
        if not tensor.is_lazy:
            origin = self.origin_of(tensor)
            self.read[id(origin)] = origin
