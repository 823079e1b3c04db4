"""The interface of OneFlow's retired `oneflow_iree` package."""

from __future__ import annotations

from typing import Any

from oneflow_iree.compiler.entry import compile
from oneflow_iree.compiler.model import CompiledModel
from oneflow_iree.frontend import is_tensor, to_array, to_tensor
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import DeviceError
from oneflow_iree.support.trees import flatten


class Runner:
    """Compiles an nn.Graph class on its first call: `Runner(GraphClass).cpu()(x)`."""

    def __init__(self, raw_graph: Any, return_numpy: bool = True) -> None:
        self._graph = raw_graph
        self._convert = to_array if return_numpy else lambda x: to_tensor(to_array(x))
        self._device: str | None = None
        self._model: CompiledModel | None = None

    def cpu(self) -> Runner:
        return self._on("cpu")

    def cuda(self) -> Runner:
        """Inputs and results stay in the host's memory."""
        return self._on("cuda")

    def _on(self, device: str) -> Runner:
        if reason := find_device(device).why_unavailable():
            raise DeviceError(reason)
        if device != self._device:
            self._device, self._model = device, None
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._model is None:
            self._model = compile(self._graph, *args, kwargs=kwargs, device=self._device)
        results, structure = flatten(self._model(*args, **kwargs), is_tensor)
        return structure.fill([self._convert(result) for result in results])
