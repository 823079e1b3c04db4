"""Writes the table in docs/known-bugs.md, by trying each known bug on each release of IREE.

.venv/bin/python tools/known_bugs_page.py [--jobs N]

It installs every release from 3.0.0 on, and needs OneFlow and a Vulkan device.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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


def bugs_of(version: str) -> list[dict[str, Any]]:
    command = [str(Path(sys.executable).with_name("oneflow-iree")), "toolchain", "bugs", version]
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
    jobs = parser.parse_args().jobs
    published = versions_between(OLDEST, latest_version())
    versions = [*filter(can_be_installed, published)]
    with ThreadPoolExecutor(jobs) as threads:
        columns = list(threads.map(bugs_of, versions))
    rows = [["Bug", *(x.removesuffix(".0") for x in versions)], ["---"] * (len(versions) + 1)]
    rows += (
        [f"`{found[0]['name']}`", *(SIGNS[x["status"]] for x in found)]
        for found in zip(*columns, strict=True)
    )
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if missing := [x for x in published if x not in versions]:
        table += f"\nLeft out, since it cannot be installed: {', '.join(missing)}.\n"
    start = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    write_bytes(PAGE, f"{start}{HEADING}\n{table}".encode())


if __name__ == "__main__":
    main()
