# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""The tutorial's commands print what it shows, and the README's test passes."""

import re
import subprocess
import sys
from pathlib import Path

from blocks import PAGES, blocks


def test_each_step_prints_what_the_tutorial_shows():
    Path("tiny.py").write_text(blocks("tutorial", "python")[0])
    fenced = re.findall(r"(?ms)^```(sh|mlir|text)\n(.*?)^```$", PAGES["tutorial"].read_text())
    assert len(fenced) == 14
    for (_, commands), (_, shown) in zip(fenced[::2], fenced[1::2], strict=True):
        printed = iter(subprocess.check_output(["sh", "-ec", commands], text=True).splitlines())
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert line.strip() == "..." or any(re.fullmatch(pattern, x) for x in printed), line


def test_the_lit_test_in_the_readme():
    Path("cases.py").write_text(blocks("README", "python")[0])
    output = subprocess.check_output([sys.executable, "-m", "oneflow_iree.testing", "cases.py"])
    assert b"2 passed" in output


def test_the_report_in_the_readme_is_from_the_whole_one():
    whole = iter(blocks("bumping", "text")[0].split())
    assert all(word in whole for word in blocks("README", "text")[0].split())
