"""Makes side environments with uv: on demand, in the cache, and whole or not at all."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from oneflow_iree.errors import Error
from oneflow_iree.files import cache_root
from oneflow_iree.packages import install_once, run_uv

_OUR_PACKAGES = ("oneflow_iree", "_oneflow_iree_autoload")


@dataclass(frozen=True)
class Environment:
    """A version of Python with some packages. Any change to them makes another environment."""

    name: str
    python_version: str
    requirements: tuple[str, ...]

    @property
    def folder(self) -> Path:
        described = json.dumps([asdict(self), platform.system(), platform.machine()])
        key = hashlib.sha256(described.encode()).hexdigest()[:16]
        return cache_root() / "environments" / f"{self.name}-{key}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_installed(self) -> bool:
        # `python` is a link, which dangles once the Python that it was made from is removed.
        return self.python.exists()

    def install(self) -> None:
        install_once(self.folder, self.python, f"the {self.name} environment", self._build)

    @contextmanager
    def variables(self) -> Iterator[dict[str, str]]:
        """Install it, and give the variables under which its `python` can import this package.

        The packages that are installed beside this one stay out of its sight.
        """
        self.install()
        with tempfile.TemporaryDirectory() as links:
            for package in _OUR_PACKAGES:
                Path(links, package).symlink_to(Path(__file__).absolute().parents[1] / package)
            yield {**os.environ, "PYTHONPATH": links}

    def _build(self, folder: Path) -> None:
        version, place = self.python_version, f"./{folder.name}"
        uv = functools.partial(run_uv, folder=folder.parent, python_version=version)
        try:
            uv("venv", "--relocatable", "--no-project", "--python", version, place)
            if self.requirements:
                uv("pip", "install", "--python", place, "--", *self.requirements)
        except Error as error:
            raise Error(
                f"cannot install the {self.name} environment (Python {version} with "
                f"{', '.join(self.requirements) or 'no package'}):\n{error}"
            ) from None


REFERENCE = Environment(
    "reference",
    "3.11",
    (
        *("torch==2.13.0", "numpy==2.4.6", "transformers==5.20.2", "torch-geometric==2.8.1"),
        *("onnxruntime==1.32.0", "onnx==1.24.0", "onnxscript==0.7.2"),
        *("pillow==13.0.0", "scipy==1.15.3", "tabulate==0.10.0"),  # flowvision's models import them
    ),
)
"""PyTorch, ONNX Runtime and the models' references. It never shares a process with OneFlow."""
