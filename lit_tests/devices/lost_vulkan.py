# REQUIRES: has-vulkan, host-cpu
# RUN: %pytest %s
"""The real runtime, behind a script that reports a lost device for as long as it is told to."""

import numpy as np
import pytest
from lab import SCALE

import oneflow_iree as ofi
from oneflow_iree.toolchain import find_toolchain

SCRIPT = """#!/bin/sh
case "$*" in *--function=*) ;; *) exec "$@" ;; esac
for loss in "$0".loss*; do
    rm "$loss" 2>/dev/null && echo "MESSAGE" >&2 && exit 1
done
exec "$@"
"""


@pytest.mark.parametrize(
    "cause", ["VK_ERROR_DEVICE_LOST", "while invoking native function hal.fence.await"]
)
def test_a_call_is_repeated_twice_and_no_more(tmp_path, cause):
    (script := tmp_path / "flaky").write_text(SCRIPT.replace("MESSAGE", f"DATA_LOSS; {cause}"))
    script.chmod(0o755)
    runtime = str(find_toolchain().folder)
    device = ofi.Device("x", target="vulkan", emulator=[str(script)], runtime=runtime)
    model = ofi.compile(SCALE, device=device)

    def call_after(losses):
        for number in range(losses):
            (tmp_path / f"flaky.loss{number}").touch()
        return model(np.ones(4, np.float32)).tolist()

    with pytest.raises(ofi.ExecutionError, match=cause):
        call_after(3)
    assert call_after(2) == [1, 2, 3, 4]
