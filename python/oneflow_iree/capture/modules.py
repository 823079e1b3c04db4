"""Watches the modules that a trace runs: names their layers, and puts back what they change."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oneflow_iree.capture.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.capture.sources import caller_named

_CONTAINERS = (dict, collections.OrderedDict, collections.defaultdict, list, set)
_TENSOR_TABLES = ("_parameters", "_buffers")


class ModuleWatcher:
    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._modules: list[Any] = []
        self._saved: list[tuple[Any, Any]] = []
        self._prefixes: collections.Counter[str] = collections.Counter()
        self._tensor_names: dict[int, tuple[str, Any]] = {}
        self.replaced: set[str] = set()
        """The names of the tensors that a module held before the trace, but not after it."""

    def watch(self, root: Any, prefix: str) -> None:
        self._prefixes[prefix] += 1
        if self._prefixes[prefix] > 1:
            prefix += f"#{self._prefixes[prefix]}"
        for path, module in root.named_modules(prefix=prefix):
            if id(module) not in self._paths:
                self._paths[id(module)] = path
                self._save(module)
                for name, tensor in _tensors_of(module):
                    full_name = f"{path}.{name}" if path else name
                    self._tensor_names.setdefault(id(tensor), (full_name, tensor))

    def name_of(self, tensor: Any) -> str | None:
        return self._tensor_names.get(id(tensor), (None,))[0]

    def call(self, call: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in self._paths:
            # Functions such as flow.zeros make a module for each call. It is not the user's layer.
            if type(module).__module__.startswith("oneflow.") and _holds_nothing(module):
                return call(module, *args, **kwargs)
            self.watch(module, type(module).__name__)
        return caller_named(self._paths[id(module)])(call, module, *args, **kwargs)

    @contextmanager
    def restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            held = {id(x) for module in self._modules for _, x in _tensors_of(module)}
            self.replaced = {
                name for key, (name, _) in self._tensor_names.items() if key not in held
            }
            for container, content in reversed(self._saved):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)

    def _save(self, module: Any) -> None:
        """Save what its containers hold. They stay in place, since hooks may share them."""
        attributes = vars(module)
        self._modules.append(module)
        containers = [x for x in (attributes, *attributes.values()) if type(x) in _CONTAINERS]
        self._saved += [(container, container.copy()) for container in containers]
        # OneFlow would make a strided weight contiguous in place, and so untie it from its base.
        with import_oneflow()._oneflow_internal.lazy_mode.guard(False):
            for table in (attributes, *(attributes[name] for name in _TENSOR_TABLES)):
                for name, tensor in table.items():
                    if is_oneflow_tensor(tensor) and not tensor.is_contiguous():
                        table[name] = tensor.detach().contiguous()


def _holds_nothing(module: Any) -> bool:
    return not module._modules and not _tensors_of(module)


def _tensors_of(module: Any) -> list[tuple[str, Any]]:
    tables = (*(vars(module)[name] for name in _TENSOR_TABLES), vars(module))
    return [(name, x) for table in tables for name, x in table.items() if is_oneflow_tensor(x)]
