"""lit's shell tests, where `REQUIRES: has-DEVICE` asks that device only if the test is run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import lit.formats
import lit.Test

from oneflow_iree.runtime.devices import find_device
from oneflow_iree.support.errors import Error

_REQUIRES = re.compile(r"REQUIRES:(.*)")
_DEVICE = re.compile(r"(?:^|,)\s*has-([\w.-]+)\s*(?=,|$)")


class DeviceAwareTest(lit.formats.ShTest):  # type: ignore[misc]
    def execute(self, test: Any, lit_config: Any) -> Any:
        source = Path(test.getSourcePath()).read_text(encoding="utf-8", errors="replace")
        toolchain = test.config.environment["ONEFLOW_IREE_TOOLCHAIN"]
        for name in (x for line in _REQUIRES.findall(source) for x in _DEVICE.findall(line)):
            try:
                reason = find_device(name).why_unavailable(toolchain)
            except Error as error:
                return lit.Test.Result(lit.Test.UNRESOLVED, str(error))
            if reason:
                test.requires = [f"has-{name}"]  # JUnit's reason names what is missing here.
                lit_config.note(f"{'/'.join(test.path_in_suite)} is unsupported: {reason}")
                return lit.Test.Result(lit.Test.UNSUPPORTED, reason)
            test.config.available_features.add(f"has-{name}")
        return super().execute(test, lit_config)
