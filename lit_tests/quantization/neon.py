# The int8 kernel with NEON's dot product gives exactly the sums that NumPy does.
# REQUIRES: has-qemu-aarch64
# RUN: %pytest -o pythonpath=%S/Inputs %s

from dataclasses import replace

from integer_layers import check_sums

from oneflow_iree.runtime.devices import find_device


def test_the_sums_are_exact():
    usual = find_device("qemu-aarch64")
    emulator = ["neoverse-n1" if x == "cortex-a72" else x for x in usual.emulator]
    device = replace(usual, target="aarch64-dotprod", emulator=emulator)
    assert device.compiler_target.vector_unit.dot_product == "sdot"
    check_sums(device.compiler_target.vector_unit, device)
