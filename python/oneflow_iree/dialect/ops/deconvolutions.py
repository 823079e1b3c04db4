"""Transposed convolutions."""

from oneflow_iree.dialect.attributes import INTS, POSITIVE_INT, one_of
from oneflow_iree.dialect.ops.convolutions import WINDOW
from oneflow_iree.dialect.spec import define

DECONVOLUTIONS = ("deconv1d", "deconv2d", "deconv3d")

# For channels-last, OneFlow takes the number of filters from the wrong axis of the weight.
define(
    " ".join(DECONVOLUTIONS),
    "in weight -> out",
    **WINDOW,
    output_padding=INTS,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=one_of("channels_first"),
    ignored="filters",
)
