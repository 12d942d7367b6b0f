"""Non-maximum suppression of overlapping boxes."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, op, require
from lazyir.ops.dtypes import Array, convert
from lazyir.ops.kernels.ordering import sorting_order
from lazyir.ops.lazy.reducing import first_output


def _survivors(low: Array, high: Array, threshold: Array) -> Array:
    """Which of the boxes, given best first by their corners, no better surviving box overlaps too much."""
    areas = (high - low).prod(1)
    alive = np.ones(len(areas), np.bool_)
    for box in range(len(areas)):
        if alive[box]:
            rest = slice(box + 1, None)
            shared = np.maximum(np.minimum(high[box], high[rest]) - np.maximum(low[box], low[rest]), 0).prod(1)
            alive[rest] &= ~(shared / (areas[box] + areas[rest] - shared) > convert(threshold, low.dtype))
    return alive


def _shape(boxes: Shape, scores: Shape, *_: Shape) -> Shape:
    fits = scores.rank == 1 and boxes.dims == (*scores.dims, 4)
    require(fits, f"{boxes.brief()} must hold four coordinates for each of the scores {scores.brief()}")
    return Shape("s32", scores.dims, dynamic=(0,))


@op("xla::nms", shape=_shape)
def nms(boxes: Array, scores: Array, iou_threshold: Array) -> Array:
    order = sorting_order(scores, 0, descending=True)
    return np.asarray(order[_survivors(boxes[order, :2], boxes[order, 2:], iou_threshold)])


def _padded_shape(boxes: Shape, scores: Shape, *_: Shape, output_size: int) -> Shape:
    count = _shape(boxes, scores).size
    require(0 <= output_size <= count, f"cannot choose {output_size} of {count} boxes")
    return Shape.tuple_of([Shape("s32", (output_size,)), Shape("s32")])


def _recover(*_: Shape, out: Shape) -> Candidates:
    yield {"output_size": first_output(out).size}


@op("xla::nms", shape=_padded_shape, recover=_recover)
def nms_up_to_2_3(
    boxes: Array, scores: Array, score_threshold: Array, iou_threshold: Array, *, output_size: int
) -> tuple[Array, int]:
    """The chosen boxes, filled up with the best of the others, and how many were chosen."""
    order = sorting_order(scores, 0, descending=True)
    corners = boxes[order].reshape(-1, 2, 2)
    chosen = _survivors(corners.min(1), corners.max(1), iou_threshold) & (scores[order] > score_threshold)
    return order[np.argsort(~chosen, kind="stable")[:output_size]], min(int(chosen.sum()), output_size)
