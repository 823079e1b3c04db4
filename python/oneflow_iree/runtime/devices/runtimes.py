"""Which release of IREE a device's runtime is, and getting one for an emulated processor."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from oneflow_iree.runtime.jobs import Revision
from oneflow_iree.support.errors import DeviceError, Error
from oneflow_iree.toolchain.releases import find_release

_FOUND = "oneflow-iree runtime: "
_WHEEL = "iree/_runtime_libs"
# A wheel's own binaries come first: its `bin/` holds stubs that start Python.
_PLACES = (
    *(f"{x}{_WHEEL}" for x in ("", "lib*/python*/*-packages/", "../lib*/python*/*-packages/")),
    *(".", "tools", "bin"),
)


def shell_path(text: str) -> str:
    """One word for a shell, in which only a leading `~/` is special."""
    return '"$HOME"/' + shlex.quote(text[2:]) if text.startswith("~/") else shlex.quote(text)


def search_script(runtime: str, wanted: Revision) -> str:
    """Prints the folder of IREE's programs, in `runtime` or on the path, and its commit."""
    root = shell_path(runtime.replace("{version}", wanted.version))
    on_path = "$(command -v iree-run-module) || exit 0; root=${root%/*}"
    places = " ".join(f'"$root"/{place}' for place in _PLACES)
    return f"""
        root={root if runtime else on_path}
        for folder in {places}; do
            if [ -f "$folder/iree-run-module" ] && cd "$folder"; then
                printf '\\n{_FOUND}%s\\n' "$PWD"
                cat version.py COMMIT 2>/dev/null
                break
            fi
        done
        exit 0
    """


def checked_folder(printed: str, runtime: str, wanted: Revision) -> str:
    """The folder that `search_script` found, if its programs are those that `wanted` needs."""
    advice = f"install IREE's runtime {wanted.version} there, and name its folder as `runtime`"
    folder, _, about = printed.partition(f"\n{_FOUND}")[2].partition("\n")
    if not folder:
        place = f"in {runtime.replace('{version}', wanted.version)}" if runtime else "on its PATH"
        raise DeviceError(f"it has no iree-run-module {place}; {advice}")
    if wanted.commit == "unknown":  # A build from source, which there is nothing to compare with.
        return folder
    commit = re.search(r"\b[0-9a-f]{40}\b", about)
    if not commit:
        raise DeviceError(
            f"its runtime in {folder} does not say which release it is; for a build from source, "
            "write IREE's commit to a file COMMIT there"
        )
    if commit[0] != wanted.commit:
        version = re.search(r'^VERSION = "([\d.]+)', about, re.MULTILINE)
        raise DeviceError(
            f"its runtime is IREE {version[1] if version else 'of another commit'} "
            f"({commit[0][:12]}), and the toolchain is {wanted.version} ({wanted.commit[:12]}); "
            f"{advice}"
        )
    return folder


def foreign_runtime(wanted: Revision, architecture: str) -> Path:
    """The release's runtime for another processor, from the package index."""
    try:
        if not (release := find_release(wanted.version)):
            raise Error("the toolchain is not a release")
        return release.install_runtime_for(architecture)
    except Error as error:
        raise DeviceError(
            f"there is no runtime for {architecture}, so name one as `runtime`: {error}"
        ) from None
