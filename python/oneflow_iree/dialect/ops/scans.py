"""Running sums and products."""

from oneflow_iree.dialect.attributes import INT
from oneflow_iree.dialect.spec import define

define("cumsum cumprod", "x -> y", dim=INT)
