# A program pays only for what it imports.
# RUN: %pytest %s

import subprocess
import sys
from pathlib import Path

import pytest

import _oneflow_iree_autoload


def modules_after(code, *options):
    command = [sys.executable, *options, "-c", f"import sys; {code}; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_every_interpreter_gets_the_hook_and_nothing_heavy():
    modules = modules_after("pass")
    assert {name for name in modules if "oneflow" in name} == {"_oneflow_iree_autoload"}
    assert not modules & {"ctypes", "iree", "numpy", "subprocess"}


def test_the_hook_imports_no_other_module():
    folder = str(Path(_oneflow_iree_autoload.__file__).parent.parent)
    install = f"sys.path.append({folder!r}); import _oneflow_iree_autoload as hook; hook.install()"
    assert modules_after(install, "-S") - modules_after("pass", "-S") == {"_oneflow_iree_autoload"}


def test_installing_the_hook_again_changes_nothing():
    finders = list(sys.meta_path)
    _oneflow_iree_autoload.install()
    assert sys.meta_path == finders


@pytest.mark.parametrize("module", ["oneflow_iree", "oneflow_iree.testing.lit_config"])
def test_our_package_does_not_import_oneflow(module):
    assert "oneflow" not in modules_after(f"import {module}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_asking_whether_oneflow_is_installed_loads_no_library():
    code = (
        "import importlib.util; importlib.util.find_spec('oneflow');"
        "print(open('/proc/self/maps').read())"
    )
    mappings = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "libc" in mappings
    assert "libcublas" not in mappings


def test_the_second_opinion_imports_nothing_that_pytorchs_environment_lacks():
    modules = modules_after("import oneflow_iree.testing.second_opinion.answers")
    assert not modules & {"iree", "oneflow", "platformdirs", "psutil", "uv"}
