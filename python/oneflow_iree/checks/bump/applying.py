"""Moves the default pin, in every file of the checkout that states it."""

from __future__ import annotations

import re
from pathlib import Path

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import read_bytes, write_bytes
from oneflow_iree.toolchain.pins import PIN_FILE, Pin, Pins, read_pins

CHECKOUT = PIN_FILE.parents[3]
_PINS = PIN_FILE.relative_to(CHECKOUT)


def check_checkout(root: Path) -> None:
    """Raise now, before the long run, any error that `apply_pin` would raise after it."""
    if not (root / "pyproject.toml").is_file():
        raise Error("--apply rewrites a checkout of oneflow-iree; run it there, with tools/run")
    texts_with(root, read_pins(root / _PINS))


def apply_pin(root: Path, pin: Pin) -> list[Path]:
    """Make `pin` the default, in all files or none. Gives the files that changed."""
    texts = texts_with(root, read_pins(root / _PINS).with_default(pin))
    written: dict[Path, bytes] = {}
    try:
        for path, text in texts.items():
            if (original := read_bytes(path)) != text.encode():
                write_bytes(path, text.encode())
                written[path] = original
    except BaseException:
        for path, original in written.items():
            write_bytes(path, original)
        raise
    return list(written)


def texts_with(root: Path, pins: Pins) -> dict[Path, str]:
    """What each file should hold for these pins."""
    pin = pins.default
    requirements = {
        r"iree(-base)?-compiler==[\w.]+": f"{pin.compiler.name}=={pin.version}",
        r"iree(-base)?-runtime==[\w.]+": f"{pin.runtime.name}=={pin.version}",
    }
    edits = {
        "pyproject.toml": requirements,
        "constraints.txt": requirements,
        "README.md": {r"(?<=and IREE )\d+(\.\w+)+": pin.version},
        "docs/toolchains.md": {r"\| Pin \|.*\n(\|.*\n)+": _table(pins)},
    }
    texts = {}
    for name, replacements in edits.items():
        text = read_bytes(root / name).decode()
        for pattern, replacement in replacements.items():
            text, count = re.subn(pattern, replacement, text)
            if not count:
                raise Error(f"cannot find where {root / name} states the pin (as {pattern})")
        texts[root / name] = text
    return texts | {root / _PINS: pins.text()}


def _table(pins: Pins) -> str:
    rows = ["| Pin | Name | LLVM | IREE commit |", "|---|---|---|---|"]
    for pin in pins.toolchains:
        names = ", ".join(f"`{x}`" for x in (pin.llvm_name, "default") if pins.named(x) == pin)
        rows.append(f"| {pin.version} | {names} | {pin.llvm_version} | `{pin.iree_commit[:10]}` |")
    return "\n".join(rows) + "\n"
