# OneFlow has nms only for CUDA, so it is compared with the definition, in NumPy.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64, i64


def boxes_of(x, library):
    """From a corner and a size."""
    join = flow.cat if library is flow else np.concatenate
    return join([x[:, :2], x[:, :2] + x[:, 2:]], 1)


def reference(boxes, scores, threshold):
    def iou(a, b):
        shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
        covered = np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared
        return shared / covered if covered else 0

    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not any(iou(boxes[index], boxes[other]) > threshold for other in kept):
            kept.append(index)
    return np.int32(kept)


def nms(x, scores, threshold):
    return flow.nms(boxes_of(x, flow), scores, threshold)


def expected(x, scores, threshold):
    return reference(boxes_of(x, np), scores, threshold)


BOXES = f32(40, 4, low=0, high=1), f32(40)
SIZES = [{"n": 30}, {"n": 1}, {"n": 0}, {"n": 200}]
DYNAMIC = f32("n", 4, low=0, high=1), f32("n")
case("nms", nms, *BOXES, 0.3, expected=expected, slow=True)
case("nms/eager", nms, *BOXES, 0.3, slow=True)
case("nms/keeps all", nms, *BOXES, 1.0, expected=expected, slow=True)
case("nms/keeps one", nms, *BOXES, -1.0, expected=expected, slow=True)
case("nms/float64", nms, f64(9, 4, low=0, high=1), f64(9), 0.1, expected=expected, slow=True)
case("nms/dynamic", nms, *DYNAMIC, 0.3, expected=expected, sizes=SIZES, slow=True)
# The second box is suppressed, so it does not suppress the third. The last two have no area.
CHAIN = np.float32([[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1], [9, 9, 9, 9], [9, 9, 9, 9]])
TIES = np.ones(5, np.float32)
case("nms/chain", flow.nms, CHAIN, TIES, 0.5, expected=np.int32([0, 2, 3, 4]), slow=True)
case("nms/at the threshold", flow.nms, CHAIN, TIES, 0.6, expected=np.int32(range(5)), slow=True)


def two(boxes):
    return flow._C.nms(boxes, 0.5, 2)


case("nms/keep_n", two, CHAIN, expected=np.int8([1, 0, 1, 0, 0]), ops="while")
case("nms/not boxes", flow.nms, f32(3, 5), f32(3), 0.5, raises="for each box", slow=True)


def detections(x, scores, labels):
    is_likely = scores > 0.3
    boxes, scores, labels = boxes_of(x, flow)[is_likely], scores[is_likely], labels[is_likely]
    kept = []
    for label in range(2):
        (own,) = flow.where(labels == label)
        kept.append(own[flow.nms(boxes[own], scores[own], 0.3)])
    kept = flow.cat(kept)
    best = kept[flow.topk(scores[kept], min(5, len(kept)))[1]]
    return boxes[best], scores[best], labels[best]


def expected_detections(x, scores, labels):
    boxes, kept = boxes_of(x, np), []
    for label in range(2):
        own = np.flatnonzero((scores > 0.3) & (labels == label))
        kept += own[reference(boxes[own], scores[own], 0.3)].tolist()
    best = np.int64(sorted(kept, key=lambda index: -scores[index])[:5])
    return boxes[best], scores[best], labels[best]


case(
    "detector",
    detections,
    *(*DYNAMIC, i64("n", low=0, high=2)),
    expected=expected_detections,
    sizes=[*SIZES, {"n": 4}],
    slow=True,
)
