"""Makes side environments with uv: on demand, in the cache, and whole or not at all."""

from __future__ import annotations

import functools
import os
import platform
import sys
from dataclasses import asdict, dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import cache_root, digest
from oneflow_iree.support.installations import install_once, is_whole, run_uv

_DISTRIBUTION = "oneflow-iree"
_OUR_PACKAGES = ("oneflow_iree", "_oneflow_iree_autoload")
_EXCLUDED = "excluded.txt"
_BUILD_CONSTRAINTS = "setuptools<80"
"""flowvision's setup.py imports pkg_resources, which later releases dropped."""


@dataclass(frozen=True)
class Environment:
    """A version of Python with some packages. Any change to them makes another environment."""

    name: str
    python_version: str
    requirements: tuple[str, ...]
    excluded: tuple[str, ...] = ()
    """Packages that are left out though a requirement asks for them."""

    @property
    def folder(self) -> Path:
        return _folder_for(self.name, asdict(self), platform.system(), platform.machine())

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_installed(self) -> bool:
        return is_whole(self.folder)

    @property
    def is_current(self) -> bool:
        return os.path.realpath(sys.prefix) == os.path.realpath(self.folder)

    def finds_python(self) -> bool:
        """Whether this machine has its version of Python. Otherwise uv has to download one."""
        version = self.python_version
        try:
            run_uv("python", "find", "--no-project", version, python_version=version)
        except Error:
            return False
        return True

    def install(self) -> None:
        install_once(self.folder, f"the {self.name} environment", self._build)

    def variables(self) -> dict[str, str]:
        """Install it, and give the variables under which its `python` can import this package.

        The packages that are installed beside this one stay out of its sight.
        """
        self.install()
        return {**os.environ, "PYTHONPATH": str(_links_to_this_package())}

    def _build(self, folder: Path) -> None:
        version, place = self.python_version, f"./{folder.name}"
        uv = functools.partial(run_uv, folder=folder.parent, python_version=version)
        try:
            uv("venv", "--relocatable", "--no-project", "--python", version, place)
            if self.requirements:
                (folder / _EXCLUDED).write_text("\n".join(self.excluded), encoding="utf-8")
                options = ["--python", place, "--build-constraints=-"]
                options += [f"--excludes={place}/{_EXCLUDED}"] * bool(self.excluded)
                uv("pip", "install", *options, "--", *self.requirements, stdin=_BUILD_CONSTRAINTS)
        except Error as error:
            raise Error(
                f"cannot install the {self.name} environment (Python {version} with "
                f"{', '.join(self.requirements) or 'no package'}):\n{error}"
            ) from None


def capture_environment() -> Environment | None:
    """What this package needs on OneFlow's Python, or None on a platform that has no OneFlow."""
    extras = ("flowvision", "tracker") if find_spec("distributed") else ("flowvision",)
    markers = [
        {"python_version": "3.10", "python_full_version": "3.10.0", "extra": x} for x in extras
    ]
    declared = map(Requirement, metadata.requires(_DISTRIBUTION) or ())
    needed = [x for x in declared if not x.marker or any(map(x.marker.evaluate, markers))]
    if not any(x.name == "oneflow" for x in needed):
        return None
    return Environment("capture", "3.10", tuple(f"{x.name}{x.specifier}" for x in needed))


def _links_to_this_package() -> Path:
    homes = [Path(__file__).resolve().parents[2] / package for package in _OUR_PACKAGES]
    description = metadata.distribution(_DISTRIBUTION).read_text("METADATA") or ""

    def fill(folder: Path) -> None:
        (folder / "oneflow_iree.dist-info").mkdir(parents=True)
        (folder / "oneflow_iree.dist-info" / "METADATA").write_text(description, encoding="utf-8")
        for home in homes:
            (folder / home.name).symlink_to(home)

    folder = _folder_for("links", *map(str, homes), description)
    install_once(folder, "links to oneflow-iree", fill)
    return folder


def _folder_for(name: str, *content: object) -> Path:
    return cache_root() / "environments" / f"{name}-{digest(*content)[:16]}"


REFERENCE = Environment(
    "reference",
    "3.11",
    (
        *("torch==2.13.0", "numpy==2.4.6", "transformers==5.20.2", "torch-geometric==2.8.1"),
        *("onnxruntime==1.32.0", "onnx==1.24.0", "onnxscript==0.7.2"),
        *("openvino==2026.5.1", "nncf==3.4.0"),
        *("pillow==13.0.0", "scipy==1.15.3", "tabulate==0.10.0"),  # flowvision's models import them
        "msgspec==0.23.0",
    ),
    excluded=("openvino-telemetry",),  # It would report each benchmark to its makers.
)
"""The peers of `bench`, and the models' references. It never shares a process with OneFlow."""
