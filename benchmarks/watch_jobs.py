"""The training jobs that `benchmarks.watch` times. As a script, it trains a small one for 8 steps.

python benchmarks/watch_jobs.py gpt2|encoder
"""

import sys

import torch
import torch_xla.core.xla_model as xm

VOCABULARY = 1024


def training(model, loss, batch, length):
    """One step on fresh tokens, with AdamW and a falling learning rate. It returns once the device has finished."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-3)
    rates = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)

    def step():
        optimizer.zero_grad()
        value = loss(torch.randint(VOCABULARY, (batch, length)).to("xla"))
        value.backward()
        optimizer.step()
        rates.step()
        xm.mark_step()
        xm.wait_device_ops()
        return value.item()

    return step


def gpt2(width=64, batch=4, length=32):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=VOCABULARY, n_layer=2, n_embd=width, n_head=4, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config).to("xla")
    model.tie_weights()
    return training(model, lambda tokens: model(tokens, labels=tokens).loss, batch, length)


def encoder(width=128, batch=8, length=64):
    nn = torch.nn
    layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True), 2)
    model = nn.Sequential(nn.Embedding(VOCABULARY, width), layers, nn.Linear(width, VOCABULARY)).to("xla")
    return training(model, lambda x: nn.functional.cross_entropy(model(x).flatten(0, 1), x.flatten()), batch, length)


SMALL = {job.__name__: job for job in (gpt2, encoder)}

if __name__ == "__main__":
    torch.manual_seed(0)
    step = SMALL[sys.argv[1]]()
    for _ in range(8):
        print(step())
