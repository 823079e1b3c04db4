"""Watches the modules that a trace runs: names their layers, and their tensors."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.frontend.sources import caller_named

_TENSOR_TABLES = ("_parameters", "_buffers")


class ModuleWatcher:
    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._modules: list[Any] = []
        self.on_new_module: Callable[[str, Any], object] = lambda *_: None
        self._strided: list[tuple[dict[str, Any], str, Any, Any]] = []
        self._prefixes: collections.Counter[str] = collections.Counter()
        self._tensor_names: dict[int, tuple[str, Any]] = {}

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

    def name_of(self, tensor: Any) -> str | None:
        return self._tensor_names.get(id(tensor), (None,))[0]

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


def _holds_nothing(module: Any) -> bool:
    return not module._modules and not _tensors_of(module)


def _tensors_of(module: Any) -> list[tuple[str, Any]]:
    tables = (*(vars(module)[name] for name in _TENSOR_TABLES), vars(module))
    return [(name, x) for table in tables for name, x in table.items() if is_oneflow_tensor(x)]
