"""Watches the modules that a trace runs: names their layers, and puts back what they change."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oneflow_iree.capture.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.capture.sources import caller_named
from oneflow_iree.nesting import is_plain

_CONTAINERS = (dict, collections.OrderedDict, collections.defaultdict, list, set)
_TENSOR_TABLES = ("_parameters", "_buffers")


class ModuleWatcher:
    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._saved: list[tuple[str, Any, Any]] = []
        self._saved_ids: set[int] = set()
        self._strided: list[tuple[dict[str, Any], str, Any]] = []
        self._prefixes: collections.Counter[str] = collections.Counter()
        self._tensor_names: dict[int, tuple[str, Any]] = {}

    def watch(self, root: Any, prefix: str) -> None:
        self._prefixes[prefix] += 1
        if self._prefixes[prefix] > 1:
            prefix += f"#{self._prefixes[prefix]}"
        for path, module in root.named_modules(prefix=prefix):
            if id(module) not in self._paths:
                self._paths[id(module)] = path
                self._make_contiguous(module)
                self.save(path, vars(module))
                for name, tensor in _tensors_of(module):
                    self._tensor_names.setdefault(id(tensor), (_joined(path, name), tensor))

    def name_of(self, tensor: Any) -> str | None:
        return self._tensor_names.get(id(tensor), (None,))[0]

    def call(self, call: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in self._paths:
            # Functions such as flow.zeros make a module for each call. It is not the user's layer.
            if type(module).__module__.startswith("oneflow.") and _holds_nothing(module):
                return call(module, *args, **kwargs)
            self.watch(module, type(module).__name__)
        return caller_named(self._paths[id(module)])(call, module, *args, **kwargs)

    def changed_attribute(self) -> str | None:
        """The name of something that a module holds, and that is no longer as it was."""
        for name, container, content in self._saved:
            now, before = _entries(container), _entries(content)
            for key in {**now, **before}:
                if not _is_same(now.get(key), before.get(key)):
                    return _joined(name, key) if isinstance(key, str) else name
        return None

    @contextmanager
    def restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            for _, container, content in reversed(self._saved):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)
            for table, name, tensor in self._strided:
                table[name] = tensor

    def save(self, name: str, value: Any) -> None:
        """Save what nested containers hold. They stay in place, since hooks may share them."""
        if type(value) in _CONTAINERS and id(value) not in self._saved_ids:
            self._saved_ids.add(id(value))
            self._saved.append((name, value, value.copy()))
        elif type(value) is not tuple:
            return
        for key, item in _entries(value).items():
            is_named = isinstance(key, str) and key not in _TENSOR_TABLES
            self.save(_joined(name, key) if is_named else name, item)

    def _make_contiguous(self, module: Any) -> None:
        attributes = vars(module)
        # OneFlow would make a strided weight contiguous in place, and so untie it from its base.
        with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
            for table in (attributes, *(attributes[name] for name in _TENSOR_TABLES)):
                for name, tensor in table.items():
                    if is_oneflow_tensor(tensor) and not tensor.is_contiguous():
                        self._strided.append((table, name, tensor))
                        table[name] = tensor.detach().contiguous()


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _entries(container: Any) -> dict[Any, Any]:
    if isinstance(container, set):
        return dict.fromkeys(container, True)
    return container if isinstance(container, dict) else dict(enumerate(container))


def _is_same(first: Any, second: Any) -> bool:
    return first is second or (is_plain(first) and is_plain(second) and first == second)


def _holds_nothing(module: Any) -> bool:
    return not module._modules and not _tensors_of(module)


def _tensors_of(module: Any) -> list[tuple[str, Any]]:
    tables = (*(vars(module)[name] for name in _TENSOR_TABLES), vars(module))
    return [(name, x) for table in tables for name, x in table.items() if is_oneflow_tensor(x)]
