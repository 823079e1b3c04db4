"""Cross products and inverses."""

from oneflow_iree.dialect.attributes import INT
from oneflow_iree.dialect.spec import define

define("linalg_cross", "input other -> out", dim=INT)
define("inv", "x -> y")
