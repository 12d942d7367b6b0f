"""Put a fault of each kind inside a BERT training step, watch it, reduce its capture, and run the script.

    python benchmarks/reduce.py [--base] [--keep DIR] [FAULT ...]

Needs torch-xla and transformers. The model has 4 layers of width 256, or with --base BERT-base's 12 of width 768; its
weights are random. Exits 1 on a miss.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lazyir

MOST_NODES, MOST_SECONDS = 10, 60
STEPS = 4
RULES = {
    "value": "wrong-result",
    "integers": "wrong-result",
    "gradient": "wrong-gradient",
    "alias": "wrong-alias",
    "stale": "stale-executable",
    "operands": "stale-executable",
    "raises": "eager-would-raise",
    "nan": "nan",
    "recompile": "recompile",
    "miscompile": "miscompiled",
}


def activation(fault, h, step, gains):
    """Stands in for the GELU of one layer."""
    import torch
    import torch.nn.functional as F

    match fault:
        case "value":
            return F.gelu(h) * torch.norm(h.detach(), float("inf"), dim=-1, keepdim=True)
        case "integers":
            return F.gelu(h) + torch.div((h.detach() * 1e9).long(), 7, rounding_mode="floor") % 2
        case "gradient":
            return F.elu(h)
        case "alias":
            mask = (h > 0).float()
            mask.transpose(1, 2).contiguous().zero_()
            return h * mask
        case "stale":
            return F.celu(h, alpha=0.5 if step < STEPS - 1 else 3.0)
        case "operands":
            first, second = gains
            total = first + second
            return F.gelu(h) * ((first if step < STEPS - 1 else second) * total)
        case "raises":
            return F.gelu(h.transpose(1, 2).view(-1).view_as(h))
        case "nan":
            return (h + 0.5).log()
        case "recompile":
            return F.gelu(h) + h[:, step, None]
        case "miscompile":
            return F.gelu(h) * (h.detach() + 100).exp().log().clamp(max=200) / 100


def train(fault, base):
    import torch
    import torch_xla.core.xla_model as xm
    import transformers

    class Faulty(torch.nn.Module):
        def forward(self, h):
            return activation(fault, h, step, gains)

    torch.manual_seed(0)
    device = torch.device("xla")
    small = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 1024}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**{} if base else small))
    model.bert.encoder.layer[2].intermediate.intermediate_act_fn = Faulty()
    model.to(device).train()
    gains = [torch.rand(model.config.intermediate_size).to(device) for _ in range(2)]
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    for step in range(STEPS if RULES[fault] in ("stale-executable", "recompile") else 1):  # noqa: B007
        tokens, labels = torch.randint(model.config.vocab_size, (4, 32)).to(device), torch.randint(2, (4,)).to(device)
        optimizer.zero_grad()
        loss = model(tokens, labels=labels).loss
        loss.backward()
        optimizer.step()
        xm.mark_step()


def python(*arguments):
    environment = {"PJRT_DEVICE": "CPU", **os.environ}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


def is_planted(finding, fault):
    """BERT's second step also recompiles by itself."""
    return finding["rule"] == RULES[fault] and (fault != "recompile" or finding["details"]["cause"] == "index")


def score(fault, base, folder):
    report = folder / f"{fault}.json"
    watch = ["-m", "lazyir", "watch", "--report", report, "--out", folder, "--disk", "8G"]
    done = python(*watch, __file__, "--train", *["--base"] * base, fault)
    findings = json.loads(report.read_text())["findings"] if report.exists() else []
    saved = [f["details"]["capture"] for f in findings if is_planted(f, fault) and "capture" in f["details"]]
    if not saved:
        print(f"{fault:11} no capture of {RULES[fault]}\n{done.stderr}", flush=True)
        return False
    capture, start = Path(saved[0]), time.perf_counter()
    done = python("-m", "lazyir", "reduce", capture)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    whole, reduced = lazyir.load(capture), lazyir.load(capture.with_suffix(".reduced.lazyir"))
    same = [(f.rule, f.severity, f.source, f.stage) for dump in (whole, reduced) for f in lazyir.check(dump).findings]
    kept = len(same) == 2 and same[0] == same[1]
    shown = python(capture.with_suffix(".reduced.py"))
    shows = shown.returncode == 1 and "The fault is there." in shown.stdout
    nodes = [max(len(graph.nodes) for graph in dump) for dump in (whole, reduced)]
    sizes = [Path(dump.file).stat().st_size / 1024 for dump in (whole, reduced)]
    print(
        f"{fault:11} {nodes[0]:6,} nodes to {nodes[1]:2} in {seconds:4.1f} s; "
        f"{sizes[0]:8,.0f} KiB to {sizes[1]:5,.0f}; "
        f"finding {'kept' if kept else 'LOST'}; script {'shows it' if shows else 'DOES NOT SHOW IT'}",
        flush=True,
    )
    return kept and shows and nodes[1] <= MOST_NODES and seconds <= MOST_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(RULES))
    parser.add_argument("--base", action="store_true", help="use the size of BERT-base")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the captures, scripts and reports here")
    parser.add_argument("--train", action="store_true", help="only train with the one FAULT, unwatched")
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - set(RULES):
        parser.error(f"there is no fault {unknown.pop()}")
    if arguments.train:
        return train(*arguments.faults, arguments.base)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        scores = [score(fault, arguments.base, folder) for fault in arguments.faults or RULES]
    return int(not all(scores))


if __name__ == "__main__":
    sys.exit(main())
