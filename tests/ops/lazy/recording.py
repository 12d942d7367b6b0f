"""What torch-xla printed and computed for a program, and the interpreter held against it. Needs no torch."""

import json
import lzma
import warnings
from dataclasses import asdict, dataclass

import numpy as np

import lazyir
from lazyir.ops.dtypes import convert, numpy_type, widen, xla_type

FORMS = ("lazy", "bare", "hlo")
_TOLERANCES = {"f8e": 0.25, "bf16[": 3e-2, "f16[": 4e-3, "": 1e-4}


@dataclass(frozen=True)
class Recording:
    texts: dict[str, str]
    """By form: `lazy` has attributes, `bare` is what a stock 2.2+ prints, and `hlo`."""
    inputs: list[np.ndarray]
    """In the order of the `xla::device_data` lines, which is also that of HLO's parameters."""
    roots: list[str]
    results: list[np.ndarray]
    """The device's."""
    eager_agrees: bool
    unprinted: dict[str, dict[str, str]]
    """The settings that no dump prints, by op."""
    tolerance: float

    def interpret(self, form, **options):
        graph = lazyir.parse(self.texts[form])[0]
        if form == "hlo":
            return lazyir.run(graph, dict(enumerate(self.inputs)), **options)
        names = [node.name for node in graph.nodes if node.op == "xla::device_data"]
        supplied = {node.name: self.unprinted[node.op] for node in graph.nodes if node.op in self.unprinted}
        return lazyir.run(graph, dict(zip(names, self.inputs, strict=True)), self.roots, attributes=supplied, **options)

    def verify(self, form):
        """Assert that the interpreter gives the device's results, and that `check` raises no false alarm.

        Returns False if the interpreter declined, which it may only do for a stock dump or an elided HLO constant.
        """
        text = self.texts[form]
        if self.eager_agrees:
            errors = [finding for finding in lazyir.check(lazyir.parse(text)).findings if finding.severity == "error"]
            assert not errors, f"false alarm in the {form} form: {errors[0].rule}: {errors[0].message}\n{text}"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lazyir.Assumption)
                actual = self.interpret(form)
        except lazyir.Undetermined:
            if form == "bare" or "constant({...})" in text:
                return False
            raise
        assert len(actual) == len(self.results)
        for position, (ours, theirs) in enumerate(zip(actual, self.results, strict=True)):
            same = close(ours, theirs, self.tolerance)
            assert same, f"root {position} of the {form} form:\n{ours!r}\nbut the device gave\n{theirs!r}\n{text}"
        return True


def default_tolerance(text):
    """By the narrowest float in a graph."""
    return next(tolerance for dtype, tolerance in _TOLERANCES.items() if dtype in text)


def close(actual, expected, tolerance):
    """PyTorch converts a result to the tensor's own type, so `actual` is converted likewise."""
    if actual.shape != expected.shape:
        return False
    with np.errstate(all="ignore"):
        actual, expected = widen(convert(actual, expected.dtype)), widen(expected)
    if expected.dtype.kind not in "fc":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


def save(path, recordings):
    def encode(x):
        return {"dtype": xla_type(x.dtype), "shape": x.shape, "bytes": x.tobytes().hex()}

    text = json.dumps({name: asdict(recording) for name, recording in recordings.items()}, default=encode)
    path.write_bytes(lzma.compress(text.encode()))


def load(path):
    def decode(item):
        if "bytes" not in item:
            return item
        return np.frombuffer(bytes.fromhex(item["bytes"]), numpy_type(item["dtype"])).reshape(item["shape"])

    fields = json.loads(lzma.decompress(path.read_bytes()), object_hook=decode)
    return {name: Recording(**recording) for name, recording in fields.items()}
