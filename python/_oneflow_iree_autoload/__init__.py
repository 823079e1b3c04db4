"""Makes `import oneflow` find its CUDA libraries and start quietly.

A .pth file imports this module into every interpreter of the environment. So it lives outside
`oneflow_iree`, and imports nothing more until someone looks for OneFlow.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec


class _OneFlowFinder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name != "oneflow":
            return None
        from _oneflow_iree_autoload.loader import find_oneflow

        return find_oneflow(path)


_FINDER = _OneFlowFinder()


def install() -> None:
    """Take charge of a later `import oneflow`. Calling it again changes nothing."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
