"""Single layers, forward and backward, beside eager PyTorch. Needs the extras `xla` and `test`.

    OMP_NUM_THREADS=1 PJRT_DEVICE=CPU python -m benchmarks.layers [WORD]

Times are CPU seconds. Memory is the peak over the size of the operands and the results.
"""

import sys
import tracemalloc
import warnings
from functools import partial

from benchmarks.interpreter import FORMS, require_agreement, seconds
from tests.ops.lazy.harness import F, randn, record

LAYERS = {
    "conv 3x3": (partial(F.conv2d, padding=1), (8, 64, 56, 56), (64, 64, 3, 3)),
    "conv 3x3, stride 2": (partial(F.conv2d, stride=2, padding=1), (8, 128, 28, 28), (256, 128, 3, 3)),
    "conv 1x1": (F.conv2d, (8, 256, 28, 28), (64, 256, 1, 1)),
    "conv 7x7, stride 2": (partial(F.conv2d, stride=2, padding=3), (4, 3, 224, 224), (64, 3, 7, 7)),
    "conv of patches": (partial(F.conv2d, stride=16), (4, 3, 224, 224), (384, 3, 16, 16)),
    "conv depthwise 3x3": (partial(F.conv2d, padding=1, groups=144), (8, 144, 28, 28), (144, 1, 3, 3)),
    "conv depthwise 7x7": (partial(F.conv2d, padding=3, groups=192), (8, 192, 14, 14), (192, 1, 7, 7)),
    "conv transposed": (partial(F.conv_transpose2d, stride=2, padding=1), (8, 128, 16, 16), (128, 64, 4, 4)),
    "conv 1d": (partial(F.conv1d, padding=1), (4, 256, 1500), (256, 256, 3)),
    "max pool": (partial(F.max_pool2d, kernel_size=3, stride=2, padding=1), (8, 64, 112, 112)),
    "average pool": (partial(F.avg_pool2d, kernel_size=2), (8, 64, 56, 56)),
    "layer norm": (partial(F.layer_norm, normalized_shape=(512,)), (8192, 512)),
    "log softmax": (partial(F.log_softmax, dim=-1), (256, 32000)),
}


def measure(name, layer, *sizes):
    def step(grad, *operands):
        leaves = [x.detach().requires_grad_() for x in operands]
        result = layer(*leaves)
        result.backward(grad)
        return [result.detach(), *(x.grad for x in leaves)]

    operands = [randn(*size, seed=seed) / 8 for seed, size in enumerate(sizes)]
    arguments = [randn(*layer(*operands).shape, seed=9) / 8, *operands]
    recording = record(step, *arguments)
    eager = seconds(lambda: step(*arguments), 3)
    line = f"{name:20} eager {eager * 1e3:4.0f} ms"
    for form in FORMS:
        require_agreement(recording, form)
        ours = seconds(partial(recording.interpret, form), 3)
        tracemalloc.start()
        recording.interpret(form)
        given, made = (sum(x.nbytes for x in arrays) for arrays in (recording.inputs, recording.results))
        memory = (given + tracemalloc.get_traced_memory()[1]) / (given + made)
        tracemalloc.stop()
        line += f"   {form} {ours / eager:5.2f} times, memory {memory:4.2f} times"
    print(line)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, case in LAYERS.items():
        if "".join(sys.argv[1:]) in name:
            measure(name, *case)
