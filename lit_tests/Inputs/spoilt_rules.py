import functools
from unittest import mock

import oneflow_iree.ops  # noqa: F401
from oneflow_iree.autodiff.rules import GRADIENTS


def spoilt(name, factor):
    """In this context, the op's gradient rule gives `factor` times what it should."""
    rule = GRADIENTS[name]

    @functools.wraps(rule)
    def wrong(g, *args, **kwargs):
        return rule(g * factor, *args, **kwargs)

    return mock.patch.dict(GRADIENTS, {name: wrong})
