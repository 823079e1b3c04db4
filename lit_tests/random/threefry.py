# The other tests hold the compiled generator to this NumPy version.
# RUN: %pytest %s
import numpy as np
import pytest

from oneflow_iree.ops.random import threefry


# From kat_vectors in Random123, the generator's reference implementation.
@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_published_answers(counter, key, block):
    found = threefry(*(tuple(np.uint32(words)[:, None]) for words in (key, counter)))
    assert tuple(word.item() for word in found) == block
