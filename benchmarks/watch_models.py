"""Train real models under `lazyir watch`: no false alarm, no disturbance, and most gradients compared.

    python benchmarks/watch_models.py [MODEL ...]

Needs torch-xla, torchvision and transformers. distilgpt2 is downloaded from Hugging Face. Exits 1 on a miss.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LEAST_GRADIENTS = 0.95
STEPS = 3
KNOWN = {"resnet": {"biased-running-variance"}, "resnet-autocast": {"biased-running-variance"}}
"""Real differences from eager PyTorch, which must each be one warning."""


def language_model(name, device):
    import torch
    import transformers

    if name == "distilgpt2":
        model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    else:
        model = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(n_layer=2, n_embd=64, n_head=4, vocab_size=512, bos_token_id=0, eos_token_id=0)
        )
    model.to(device).tie_weights()

    def loss():
        tokens = torch.randint(model.config.vocab_size, (2, 32)).to(device)
        return model(tokens, labels=tokens).loss

    return model, loss, torch.optim.AdamW(model.parameters(), 1e-4)


def image_model(device):
    import torch
    import torchvision

    model = torchvision.models.resnet18(num_classes=10).to(device)

    def loss():
        images, labels = torch.randn(8, 3, 64, 64).to(device), torch.randint(10, (8,)).to(device)
        return torch.nn.functional.cross_entropy(model(images), labels)

    return model, loss, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def train(name):
    import torch
    import torch_xla.core.xla_model as xm

    torch.manual_seed(0)
    device = torch.device("xla")
    model, loss, optimizer = image_model(device) if name.startswith("resnet") else language_model(name, device)
    for module in model.modules():
        module.training = True  # A pretrained model's `train` also swaps in custom kernels, and refuses XLA for that.
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("xla", torch.bfloat16, enabled=name.endswith("autocast")):
            value = loss()
        value.backward()
        optimizer.step()
        xm.mark_step()
        print(value.item())


def run(name, folder, watched):
    """What the program printed, and the hashes of the graphs that it ran."""
    log = folder / f"graphs-{watched}"
    watch = ["-m", "lazyir", "watch", "--report", str(folder / "report.json")] if watched else []
    environment = {"PJRT_DEVICE": "CPU", **os.environ, "XLA_SAVE_TENSORS_FILE": str(log)}
    command = [sys.executable, *watch, __file__, "--train", name]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    graphs = "".join(path.read_text() for path in sorted(folder.glob(f"{log.name}*")))
    return done.stdout, re.findall(r"^(?:Graph Hash|Hashes): .*", graphs, re.MULTILINE)


def score(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        neutral = run(name, folder, watched=False) == run(name, folder, watched=True)
        report = json.loads((folder / "report.json").read_text())
    rules = [finding["rule"] for finding in report["findings"] if finding["severity"] != "note"]
    alarms = [rule for rule in rules if rule not in KNOWN.get(name, ()) or rules.count(rule) > 1]
    coverage = report["coverage"]
    gradients = coverage["gradients_compared"] + coverage["gradients_unchecked"]
    print(
        f"{name:16} false alarms: {', '.join(alarms) or 'none'}; {'neutral' if neutral else 'DISTURBED'}; "
        f"results {coverage['compared']:,}/{coverage['compared'] + coverage['unchecked']:,}; "
        f"gradients {coverage['gradients_compared']:,}/{gradients:,}",
        *(f"  not checked: {entry['what']}: {entry['reason']}" for entry in report["unchecked"]),
        sep="\n",
        flush=True,
    )
    return neutral and not alarms and coverage["gradients_compared"] >= LEAST_GRADIENTS * gradients > 0


def main():
    models = ["gpt2", "gpt2-autocast", "resnet", "resnet-autocast", "distilgpt2"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(models))
    parser.add_argument("--train", choices=models, help="only train this model, unwatched")
    arguments = parser.parse_args()
    if arguments.train:
        return train(arguments.train)
    if unknown := set(arguments.models) - set(models):
        parser.error(f"there is no model {unknown.pop()}")
    scores = [score(name) for name in arguments.models or models]
    return int(not all(scores))


if __name__ == "__main__":
    sys.exit(main())
