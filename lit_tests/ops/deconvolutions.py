# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded

LAYERS = {1: nn.ConvTranspose1d, 2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


def deconv(name, *args, size=(5, 6), batch=2, slow=True, **attributes):
    op, layer = f"deconv{len(size)}d", seeded(LAYERS[len(size)](*args, **attributes))
    case(f"{op}/{name}", layer, f32(batch, args[0], *size), ops=op, slow=slow)


for size in ((7,), (5, 6), (3, 4, 5)):
    rank = len(size)
    settings = {"size": size, "slow": rank != 2}
    deconv("plain", 3, 4, 3, size=size)
    deconv("doubling", 3, 4, 4, stride=2, padding=1, **settings)
    deconv("output_padding", 3, 4, 3, stride=3, padding=1, output_padding=2, **settings)
    deconv("dilation", 3, 4, 3, stride=2, dilation=3, **settings)
    deconv("groups", 6, 9, 3, groups=3, stride=2, **settings)
    deconv("depthwise", 4, 4, 4, groups=4, stride=2, padding=1, **settings)
    deconv("gaps", 3, 4, 2, stride=3, **settings)
    deconv("padding_wider_than_the_kernel", 3, 4, 2, stride=4, padding=3, **settings)
    deconv("one_pixel", 3, 4, 3, size=(1,) * rank)
    deconv(
        "oblong",
        4,
        6,
        (3, 2, 1)[:rank],
        stride=(2, 3, 2)[:rank],
        padding=(1, 0, 2)[:rank],
        output_padding=(1, 2, 0)[:rank],
        dilation=(2, 1, 1)[:rank],
        groups=2,
        size=size,
        slow=False,
    )
    case(
        f"deconv{rank}d/float64",
        getattr(F, f"conv_transpose{rank}d"),
        f64(1, 2, *size),
        f64(2, 3, *[2] * rank),
        slow=True,
    )

deconv("no_bias", 3, 4, 3, bias=False)
deconv("tiles", 3, 4, 2, stride=2)
deconv("pointwise", 3, 4, 1)
deconv("pointwise_strided", 3, 4, 1, stride=2, output_padding=1)
deconv("one_channel", 1, 1, 3, batch=1)
deconv("depthwise_multiplier", 3, 6, 3, groups=3)
deconv("groups_of_one_filter", 6, 3, 3, groups=3)
deconv("dilation_equal_to_the_stride", 3, 4, 3, stride=2, dilation=2)
deconv("output_padding_within_the_dilation", 3, 4, 2, dilation=3, output_padding=2)
deconv("eightfold", 5, 5, 16, stride=8, padding=4, batch=1)
deconv("decoder", 64, 32, 4, stride=2, padding=1, size=(32, 32), batch=1)
case(
    "deconv2d/weight_is_input",
    F.conv_transpose2d,
    f32(1, 3, 4, 5),
    f32(3, 2, 2, 3),
    f32(2),
    slow=True,
)
case(
    "deconv1d/infinity_stays_in_its_patch",
    lambda x, w: F.conv_transpose1d(x, w, None, [2]),
    np.float32([[[1, np.inf, 2, 3]]]),
    f32(1, 2, 3),
)
case(
    "deconv2d/between_convolutions",
    seeded(
        nn.Sequential(
            nn.Conv2d(3, 4, 3),
            nn.ConvTranspose2d(4, 5, 3, 2),
            nn.BatchNorm2d(5),
            nn.Conv2d(5, 2, 3),
        )
    ),
    f32(2, 3, 6, 7),
)
case(
    "deconv2d/channels_last",
    lambda x, w: flow._C.deconv2d(x, w, data_format="channels_last"),
    f32(1, 4, 4, 3),
    f32(3, 2, 2, 2),
    raises="channels_first.* for 'data_format'",
)
