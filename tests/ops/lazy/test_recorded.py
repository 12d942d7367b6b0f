"""Replay what real torch-xla printed and computed. This needs no torch; `record.py` makes the files."""

from pathlib import Path

import numpy as np
import pytest

import lazyir
from tests.ops.lazy.recording import close, load

RECORDINGS = {
    f"{path.name.removesuffix('.json.xz')}/{name}": recording
    for path in sorted((Path(__file__).parent / "recorded").iterdir())
    for name, recording in load(path).items()
}
STEPS = ("mlp_step", "transformer_step", "convnet_step")


@pytest.mark.parametrize(("name", "form"), [(name, form) for name, r in RECORDINGS.items() for form in r.texts])
def test_the_interpreter_gives_the_devices_results_and_check_finds_no_error(name, form):
    RECORDINGS[name].verify(form)


@pytest.mark.parametrize("name", ["permute", "reshape", "split", "repeat", "sigmoid", "gelu", "glu"])
def test_shapes_and_layouts_fix_a_stock_dump(name):
    assert RECORDINGS[f"2.9/{name}"].verify("bare")


@pytest.mark.parametrize("name", ["add", "flip", "triangles", "crop", "slices", "gather", "index_add", "threshold"])
def test_a_stock_dump_that_leaves_the_result_open_is_declined(name):
    assert not RECORDINGS[f"2.9/{name}"].verify("bare")


@pytest.mark.parametrize("name", ["add", "rsub", "remainder", "relu", "arange", "index", "dropout", "mlp_step"])
def test_the_likeliest_reading_of_a_common_stock_dump_is_right(name):
    recording = RECORDINGS[f"2.9/{name}"]
    with pytest.warns(lazyir.Assumption, match="guessed"):
        results = recording.interpret("bare", guess=True)
    assert all(close(*pair, recording.tolerance) for pair in zip(results, recording.results, strict=True))


@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_agrees_with_eager_and_with_its_float64_run(name):
    recording = RECORDINGS[f"2.9/{name}"]
    results = recording.interpret("lazy", precision="float64")
    assert recording.eager_agrees
    assert {x.dtype for x in results} == {np.dtype(np.float64)}
    assert all(close(*pair, recording.tolerance) for pair in zip(results, recording.results, strict=True))
