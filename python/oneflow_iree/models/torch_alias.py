"""Makes `import oneflow` give PyTorch, in the reference environment.

A file of cases must load even where it uses what PyTorch lacks. So a missing name, or a layer that
rejects its arguments, raises only when a case calls it.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

_WRONG_SIGNATURE = re.compile(
    r"unexpected keyword|invalid combination of arguments|positional argument|multiple values"
    r"|takes no (keyword )?arguments|argument '\w+'.* must be"
)
_MISSING_METHOD = re.compile(r"'Tensor' (object )?has no attribute")


class MissingApiError(Exception):
    """The case uses a name that PyTorch lacks."""


def is_missing_api(error: Exception) -> bool:
    """Whether PyTorch did not understand the call, as against refusing its values."""
    if isinstance(error, TypeError):
        return bool(_WRONG_SIGNATURE.search(str(error)))
    if isinstance(error, AttributeError):
        return bool(_MISSING_METHOD.search(str(error)))
    # `ofi.cond` and the loops import the compiler, which this environment lacks.
    return isinstance(error, MissingApiError | ModuleNotFoundError)


class _Missing:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _Missing:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Missing(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise MissingApiError(f"PyTorch has no {self.__name__}")


class _Alias(ModuleType):
    def __init__(self, name: str, homes: Sequence[ModuleType]) -> None:
        super().__init__(name)
        self.__path__ = []
        self._homes = homes

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        path = f"{self.__name__}.{name}"
        if path in sys.modules:
            return sys.modules[path]
        for home in self._homes:
            if hasattr(home, name):
                return getattr(home, name)
        return _missing_layer(path) if self.__name__ == "oneflow.nn" else _Missing(path)


def alias_oneflow_to_torch() -> None:
    torch = importlib.import_module("torch")
    functional = torch.nn.functional
    homes = {
        # OneFlow has many functions in both places, where PyTorch has them in one.
        "oneflow": (torch, functional),
        "oneflow.nn.functional": (functional, torch),
        "oneflow.nn": (torch.nn,),
        "oneflow.nn.init": (torch.nn.init,),
        "oneflow.nn.modules": (torch.nn.modules,),
        "oneflow.nn.modules.utils": (torch.nn.modules.utils,),
        "oneflow.nn.utils": (torch.nn.utils,),
        "oneflow.linalg": (torch.linalg,),
        "oneflow.framework": (),
        "oneflow.framework.tensor": (torch,),
        "oneflow._C": (),
    }
    sys.modules.update({name: _Alias(name, modules) for name, modules in homes.items()})
    for layer in vars(torch.nn).values():
        if isinstance(layer, type) and torch.nn.Module in layer.__mro__[1:]:
            _defer_errors(layer)


def _missing_layer(name: str) -> type:
    def initialize(layer: Any, *args: Any, **kwargs: Any) -> None:
        _fail_when_called(layer, MissingApiError(f"PyTorch has no {name}"))

    return type(name, (sys.modules["torch"].nn.Module,), {"__init__": initialize})


def _defer_errors(layer_class: Any) -> None:
    original = layer_class.__init__

    @functools.wraps(original)
    def initialize(layer: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(layer, *args, **kwargs)
        except Exception as error:
            if type(layer) is not layer_class:
                raise
            _fail_when_called(layer, error)

    layer_class.__init__ = initialize


def _fail_when_called(layer: Any, error: Exception) -> None:
    def forward(*args: Any, **kwargs: Any) -> None:
        raise error

    module_class = sys.modules["torch"].nn.Module
    layer.__class__ = module_class
    module_class.__init__(layer)
    layer.forward = forward
