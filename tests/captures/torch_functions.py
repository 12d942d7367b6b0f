"""The names of torch's computing functions. To rewrite the list that replays are held to, with the newest torch:

python -m tests.captures.torch_functions > lazyir/captures/functions.txt
"""

import re
import textwrap
from functools import reduce

from lazyir.captures.functions import NAMESPACES, stem

BEYOND_COMPUTING = re.compile(
    r"file|print|save|load|pickle|hook|storage$|share|numpy|dlpack|stream|^_?assert|^_test|^_foobar|^_make_|subclass"
    r"|^(apply|map|map2|type|backward|cuda|xpu|ipu|mtia|pin_memory|_pin_memory|module_load|data_ptr|to_sparse_coo)$"
    r"|^__(array|deepcopy|reduce|setstate|repr|format|[gs]et|delete|torch|cuda|dir|hash)_"
    r"|cudnn|miopen|mkldnn|mps|nested|sparse|quantized|fbgemm|nnpack|cslt|cufft|^sym_"
)
CONSTRUCTORS = """
    tensor as_tensor asarray new new_tensor meshgrid einsum __getitem__ __setitem__ __iter__ upsample hardsigmoid
    hardswish sigmoid tanh normal uniform constant ones zeros eye xavier_uniform xavier_normal kaiming_uniform
    kaiming_normal trunc_normal
"""


def computing():
    import torch

    spaces = [reduce(getattr, name.split(".")[1:], torch) for name in NAMESPACES]
    operators = {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names() if name[:6] == "aten::"}
    overridable = {
        getattr(f, "__name__", "") for group in torch.overrides.get_overridable_functions().values() for f in group
    }
    overridable |= {
        name
        for name in dir(torch.Tensor)
        if re.fullmatch(
            r"__[ir]?(add|sub|mul|truediv|div|floordiv|mod|pow|matmul|and|or|xor|[lr]shift|neg|pos|abs|invert|eq|ne|[lg][te])__",
            name,
        )
    }
    public = {name for name in operators | overridable if any(callable(getattr(space, name, None)) for space in spaces)}
    public |= {name for name in operators if not name.startswith("_")}
    public |= {name.partition("_")[2] for name in operators if name.startswith(("linalg_", "fft_", "special_"))}
    return {name for name in map(stem, [*public, *CONSTRUCTORS.split()]) if not BEYOND_COMPUTING.search(name)}


if __name__ == "__main__":
    print(textwrap.fill(" ".join(sorted(computing())), 120))
