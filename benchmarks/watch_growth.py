"""How lazyir's own memory grows with the model. Needs torch-xla and transformers. Exits 1 on a miss.

    python -m benchmarks.watch_growth

One forward pass of GPT-2s that have distilgpt2's largest tensor and activations and ever more layers, each as a whole
process with and without `lazyir watch`. The weights are random. It takes some ten minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

LAYERS = (6, 24, 54)
MOST_GROWTH = 0.25
"""Of the weights that the largest model adds to the smallest, the most that lazyir's memory may grow by."""


def job(layers):
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=layers)).eval().to("xla")
    model.tie_weights()
    with torch.no_grad():
        model(torch.randint(50257, (2, 64)).to("xla"), use_cache=False).logits.cpu()
    print(sum(parameter.numel() for parameter in model.parameters()) * 4 >> 20)


def launch(*arguments):
    """The MiB of the weights, and the process's peak."""
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return int(child.stdout.read()), os.wait4(child.pid, 0)[2].ru_maxrss >> 10


def main():
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    rows = []
    for layers in LAYERS:
        weights, plain = launch(__file__, str(layers))
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            _, watched = launch("-m", "lazyir", "watch", "--report", report, __file__, str(layers))
            coverage = json.loads(report.read_text())["coverage"]
        assert coverage["device_results_compared"] and not coverage["unchecked"], coverage
        rows.append((weights, watched - plain))
        print(
            f"{weights:5,} MiB of weights: peak {plain:5,} MiB, watched {watched:5,}, {watched - plain:+,}", flush=True
        )
    growth = (rows[-1][1] - rows[0][1]) / (rows[-1][0] - rows[0][0])
    print(f"lazyir's share grows by {growth:.2f} of the added weights; target {MOST_GROWTH}")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    if sys.argv[1:]:
        import torch_xla  # noqa: F401

        job(int(sys.argv[1]))
    else:
        sys.exit(main())
