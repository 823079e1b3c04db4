"""The CUDA libraries that OneFlow links to, even on a CPU, and does not declare.

OneFlow finds them itself only when they are installed in the same folder as it is.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGES = "nvidia-cublas-cu11==11.10.3.66 nvidia-cudnn-cu11==8.5.0.96"

# Each comes after those that it links to.
_LIBRARIES = (
    Path("nvidia/cublas/lib/libcublasLt.so.11"),
    Path("nvidia/cublas/lib/libcublas.so.11"),
    Path("nvidia/cudnn/lib/libcudnn_ops_infer.so.8"),
    Path("nvidia/cudnn/lib/libcudnn_ops_train.so.8"),
    Path("nvidia/cudnn/lib/libcudnn_cnn_infer.so.8"),
    Path("nvidia/cudnn/lib/libcudnn_cnn_train.so.8"),
)


@contextmanager
def cuda_libraries_loaded() -> Iterator[None]:
    """Load those that are on `sys.path`, and explain a failure that is due to the others.

    One that is not there is no error yet, since the system may have its own CUDA.
    """
    try:
        for library in _LIBRARIES:
            _load_if_installed(library)
        yield
    except (ImportError, OSError) as error:
        if not any(library.name in str(error) for library in _LIBRARIES):
            raise
        raise ImportError(
            f"OneFlow needs CUDA's libraries, even without a GPU ({error}). "
            f"Install them with: pip install {_PACKAGES}",
            name="oneflow",
        ) from None


def _load_if_installed(library: Path) -> None:
    for folder in sys.path:
        candidate = Path(folder, library)
        if candidate.is_file():
            ctypes.CDLL(str(candidate))
            return
