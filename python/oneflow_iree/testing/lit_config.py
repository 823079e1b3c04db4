"""Configures a lit suite, ours or another project's. A whole `lit.cfg.py` is:

    from oneflow_iree.testing.lit_config import configure
    configure(config, lit_config)

The suite then takes these, each as `--param NAME=VALUE`:

    toolchain   a version, a name or a folder; by default $ONEFLOW_IREE_TOOLCHAIN, else the pin
    device      where programs run; by default $ONEFLOW_IREE_DEVICE, else the CPU
    filecheck   the FileCheck program; by default PyPI's `filecheck`
    slow        1 to run the tests that say `REQUIRES: slow` too
    slow-cases  1 to run the slow differential cases too, but no slow model, and only optimised
    timeout     seconds that one test may take, or 0 for no limit
    record      a folder for the tests' output and for what `toolchain bump` compares
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from contextlib import nullcontext, suppress
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lit.formats
import lit.Test
import lit.util

from oneflow_iree.backend.iree.compilation import compiler_flags
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.runtime.devices import DEVICE_VARIABLE, features_of, find_device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain, find_toolchain
from oneflow_iree.toolchain.target import Target

_TIMEOUT_SECONDS = 10 * 60
_SLOW_TIMEOUT_SECONDS = 60 * 60
_LONGEST_OUTPUT = 500_000
_AVX2 = Target("x86_64-unknown-unknown-eabi-elf", "haswell")
_TOOLCHAIN_PROGRAMS = ("iree-compile", "iree-opt", "iree-run-module")
_REQUIRES = re.compile(r"REQUIRES:(.*)")
_DEVICE = re.compile(r"(?:^|,)\s*has-([\w.-]+)\s*(?=,|$)")
_MODULE_OF_FEATURE = {
    "oneflow": "oneflow",
    "flowvision": "flowvision",
    "scikit-image": "skimage",
    "dask": "distributed",
}

# lit drops every variable that it does not know.
_INHERITED_VARIABLES = (
    *("ONEFLOW_IREE_*", "HOME", "XDG_*", "LANG", "LC_*", "PYTHONPATH", "OMP_NUM_THREADS"),
    *("HF_*", "PIP_*", "UV_*", "PYENV_ROOT", "SSL_*", "*_CA_BUNDLE", "*_PROXY", "*_proxy"),
    *("PYTHONPYCACHEPREFIX", "SSH_AUTH_SOCK", "VK_*", "CUDA_VISIBLE_DEVICES"),
)


def configure(config: Any, lit_config: Any) -> None:
    """Fill in `config`, from the two objects that lit gives a `lit.cfg.py`.

    A name, source root or output root that is already set stays. By default the tests are in the
    caller's folder, and their output goes to a `build` folder beside that one.
    """
    source_root = Path(
        config.test_source_root or Path(sys._getframe(1).f_globals["__file__"]).parent
    ).resolve()
    params = lit_config.params
    # lit keeps only the first 10 kB of a command's output, and a verdict comes last.
    params.setdefault("output_limit", str(_LONGEST_OUTPUT))
    usual_root = Path(config.test_exec_root or source_root.parent / "build" / source_root.name)
    output_root = Path(params.get("record") or usual_root)
    output_root.mkdir(parents=True, exist_ok=True)
    config.test_source_root = str(source_root)
    config.test_exec_root = str(output_root.resolve())
    if config.name == "<unnamed>":
        config.name = source_root.parent.name
    config.test_format = DeviceAwareTest()
    config.suffixes = {".mlir", ".py", ".test"}
    config.excludes = {*config.excludes, "Inputs", "conftest.py", "lit.cfg.py", "lit.local.cfg.py"}

    try:
        slow = _is_on("slow", params)
        if lit_config.maxIndividualTestTime is None:
            config.maxIndividualTestTime = _timeout(params, slow)
        with progress.reported_to(lambda step: nullcontext(lit_config.note(step))):
            toolchain = find_toolchain(params.get("toolchain"))
            device = find_device(params.get("device") or None)
            config.available_features |= features_of(toolchain, device)
        _set_environment(config, toolchain, usual_root)
        config.environment[DEVICE_VARIABLE] = device.name
        config.substitutions += _substitutions(config, toolchain, params)
        config.available_features |= _features(toolchain, slow)
        if slow or _is_on("slow-cases", params):
            config.available_features.add("slow-cases")
    except Error as error:
        lit_config.fatal(str(error))


class DeviceAwareTest(lit.formats.ShTest):  # type: ignore[misc]
    """lit's shell tests, but `REQUIRES: has-DEVICE` probes the device only if the test is run."""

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


def _is_on(name: str, params: dict[str, str]) -> bool:
    try:
        return bool(lit.util.pythonize_bool(params.get(name)))
    except ValueError:
        raise Error(f"--param {name} takes 0 or 1, not '{params[name]}'") from None


def _timeout(params: dict[str, str], slow: bool) -> int:
    seconds = params.get("timeout", str(_SLOW_TIMEOUT_SECONDS if slow else _TIMEOUT_SECONDS))
    if not seconds.isdecimal():
        raise Error(f"--param timeout takes a whole number of seconds, not '{seconds}'")
    return int(seconds)


def _set_environment(config: Any, toolchain: Toolchain, usual_root: Path) -> None:
    environment = config.environment
    for name, value in os.environ.items():
        if any(fnmatchcase(name, pattern) for pattern in _INHERITED_VARIABLES):
            environment.setdefault(name, value)
    # Tests run in another folder.
    for name in filter(environment.get, ("ONEFLOW_IREE_DEVICES", "ONEFLOW_IREE_CERTIFICATES")):
        environment[name] = os.path.abspath(environment[name])
    # Name it by folder, since tests run in another directory and with another cache.
    environment["ONEFLOW_IREE_TOOLCHAIN"] = str(toolchain.folder)
    cache = environment.get("ONEFLOW_IREE_CACHE") or Path(config.test_exec_root, ".compile-cache")
    environment["ONEFLOW_IREE_CACHE"] = str(Path(cache).expanduser().resolve())
    # Filling the bytecode cache takes many seconds, so nested and recorded runs share one.
    environment.setdefault("PYTHONPYCACHEPREFIX", str(usual_root.resolve() / ".pycache"))
    # Our commands are found there whether or not the environment is active.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), environment["PATH"]])


def _substitutions(
    config: Any, toolchain: Toolchain, params: dict[str, str]
) -> list[tuple[str, str]]:
    python = _quoted(sys.executable)
    filecheck = params.get("filecheck") or "filecheck"
    filecheck_path = shutil.which(filecheck, path=config.environment["PATH"])
    if filecheck_path is None:
        raise Error(f"'{filecheck}' is not a program: pip install filecheck, or name LLVM's")
    programs = {name: _quoted(toolchain.program(name)) for name in _TOOLCHAIN_PROGRAMS}
    if linker := toolchain.linker_variables:
        settings = (_quoted(f"{name}={value}") for name, value in linker.items())
        programs["iree-compile"] = " ".join(["env", *settings, programs["iree-compile"]])
    programs["FileCheck"] = _quoted(Path(filecheck_path).absolute())
    slow = next((f" --{name}" for name in ("slow", "slow-cases") if _is_on(name, params)), "")
    differential = f"{python} -m oneflow_iree.testing{slow}"
    if params.get("record"):
        differential += " --record %t.cases"
        programs["FileCheck"] = f"""sh -c 'tee -a "$0" | "$@"' %t.checked {programs["FileCheck"]}"""
    tuned_flags = compiler_flags(Options(toolchain, _AVX2))
    substitutions = [
        ("%python", python),
        ("%pytest", f"{python} -m pytest -q -p no:cacheprovider --basetemp=%t.pytest"),
        ("%differential", differential),
        ("%opt", "oneflow-opt --split-input-file %s"),
        (
            "%reparse",
            "iree-opt --split-input-file --allow-unregistered-dialect --mlir-print-local-scope",
        ),
        ("%compile_for_avx2", f"iree-compile {' '.join(tuned_flags)}"),
        *((rf"(?<![\w./=-]){name}(?![\w./-])", command) for name, command in programs.items()),
    ]
    if re.search(r"\s", config.test_source_root + config.test_exec_root):
        # lit pastes its own paths unquoted.
        substitutions += [(path, f'"{path}"') for path in ("%s", "%S", "%t")]
    return substitutions


def _quoted(path: str | Path) -> str:
    """Quoted for lit's shell, and escaped because lit substitutes it with `re.sub`."""
    return shlex.quote(str(path)).replace("\\", r"\\")


def _features(toolchain: Toolchain, slow: bool) -> set[str]:
    features = {feature for feature, module in _MODULE_OF_FEATURE.items() if find_spec(module)}
    features.add(platform.machine())
    if shutil.which("sshd", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])):
        features.add("sshd")
    with suppress(Error):
        features.add(toolchain.program("iree-profile").name)
    if slow:
        features.add("slow")
    return features
