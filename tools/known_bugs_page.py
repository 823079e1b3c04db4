"""Writes the table in docs/known-bugs.md, by trying each known bug on each release of IREE.

.venv/bin/python tools/known_bugs_page.py [--jobs N] [BUG ...]

It installs every release from 3.0.0 on, and needs OneFlow and a Vulkan device. If you name bugs,
the other rows stay as they are.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import write_bytes
from oneflow_iree.toolchain.releases import find_toolchain, latest_version, versions_between

PAGE = Path(__file__).resolve().parents[1] / "docs" / "known-bugs.md"
HEADING = "## Each release\n"
OLDEST = "3.0.0"
SIGNS = {"present": "x", "not seen": "", "not tried": "?", "UNFIXED": "**!**"}


def can_be_installed(version: str) -> bool:
    """Some releases are of the compiler alone."""
    try:
        find_toolchain(version)
    except Error as error:
        print(error, flush=True)
        return False
    return True


def bugs_of(version: str, names: Sequence[str]) -> list[dict[str, Any]]:
    command = [str(Path(sys.executable).with_name("oneflow-iree")), "toolchain", "bugs", version]
    command += (f"--only={name}" for name in names)
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise SystemExit(f"error: trying {version} failed:\n{done.stdout}{done.stderr}")
    bugs: list[dict[str, Any]] = json.loads(done.stdout)["bugs"]
    print(f"{version}: {sum(x['status'] == 'present' for x in bugs)} present", flush=True)
    for bug in (x for x in bugs if x["status"] in ("not tried", "UNFIXED")):
        print(f"    {bug['status']}: {bug['name']}: {bug['detail']}", flush=True)
    return bugs


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the table in docs/known-bugs.md.")
    parser.add_argument("--jobs", type=int, default=2, help="releases to try at once")
    parser.add_argument("bugs", nargs="*", help="the bugs to try (default: all)")
    arguments = parser.parse_args()
    published = versions_between(OLDEST, latest_version())
    versions = [*filter(can_be_installed, published)]
    start, _, earlier = PAGE.read_text(encoding="utf-8").partition(HEADING)
    heading = ["Bug", *(x.removesuffix(".0") for x in versions)]
    lines = (x for x in earlier.splitlines() if x.startswith("|"))
    old = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    if arguments.bugs and old[:1] != [heading]:
        raise SystemExit("error: the table is of other releases, so try all the bugs")
    with ThreadPoolExecutor(arguments.jobs) as threads:
        columns = list(threads.map(lambda x: bugs_of(x, arguments.bugs), versions))
    cells = {name.strip("`"): signs for name, *signs in old[2:]}
    for found in zip(*columns, strict=True):
        cells[found[0]["name"]] = [SIGNS[x["status"]] for x in found]
    rows = [heading, ["---"] * len(heading)]
    rows += ([f"`{x}`", *cells.get(x, SIGNS["not tried"] * len(versions))] for x in KNOWN_BUGS)
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if missing := [x for x in published if x not in versions]:
        table += f"\nLeft out, since it cannot be installed: {', '.join(missing)}.\n"
    write_bytes(PAGE, f"{start}{HEADING}\n{table}".encode())


if __name__ == "__main__":
    main()
