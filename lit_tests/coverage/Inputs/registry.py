"""Reads the registries of ops and kernels from the installed OneFlow, which has no API for them.

The offsets are those of `UserOpRegistryMgr` in the one wheel of 0.9.0 that we pin.
"""

import ctypes
from pathlib import Path

import oneflow

WORD = 8
MAP_BYTES = 7 * WORD
KERNEL_BYTES = 17 * WORD
CONDITION_OFFSET = 14 * WORD


def op_names():
    return {name for name, _ in _items(_manager())}


def kernel_conditions():
    """For each op, when each of its kernels applies, such as "(device_type == kCUDA)"."""
    conditions = {}
    for name, vector in _items(_manager() + MAP_BYTES):
        kernels = range(_word(vector), _word(vector + WORD), KERNEL_BYTES)
        conditions[name] = [_debug_string(_word(x + CONDITION_OFFSET)) for x in kernels]
    return conditions


def _manager():
    assert oneflow.__version__.startswith("0.9.0")
    (library,) = Path(oneflow.__file__).parents[1].glob("oneflow.libs/liboneflow-*.so")
    get = ctypes.CDLL(library)["_ZN7oneflow7user_op17UserOpRegistryMgr3GetEv"]
    get.restype = ctypes.c_void_p
    return get()


def _word(address):
    return ctypes.c_size_t.from_address(address).value


def _items(unordered_map):
    """Each key, and the address of its value."""
    node = _word(unordered_map + 2 * WORD)
    while node:
        yield ctypes.string_at(_word(node + WORD)).decode(), node + 2 * WORD
        node = _word(node)


def _debug_string(condition):
    """Call the second virtual method, `DebugStr(context, display_result=false)`."""
    pointer, result = ctypes.c_void_p, ctypes.c_char_p()
    method = ctypes.CFUNCTYPE(pointer, pointer, pointer, pointer, ctypes.c_bool)
    method(_word(_word(condition) + WORD))(ctypes.addressof(result), condition, None, False)
    return result.value.decode()
