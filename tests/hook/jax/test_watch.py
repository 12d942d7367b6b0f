"""Real JAX under `lazyir.watch`."""

import json
import linecache
import runpy
import subprocess
import sys
import threading

import numpy as np
import pytest
from click.testing import CliRunner

import lazyir
from lazyir.cli import main
from tests.graphs import ROOT
from tests.stablehlo.programs import jax, jnp, lax

pytestmark = pytest.mark.jax
P = jax.sharding.PartitionSpec
X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(8, 3)


def watched(program, **options):
    with lazyir.watch(**options) as watcher:
        program()
    assert not [entry for entry in watcher.report.unchecked if entry.code == "internal-error"]
    return watcher.report


def faults(report):
    grave = (finding for finding in report.findings if finding.severity != "note")
    return [(x.rule, linecache.getline(x.source.file, x.source.line).strip()) for x in grave]


def planted(op, **options):
    from benchmarks.jax_faults import planted

    return planted(lambda kind: kind[0] == op, **options)


def mesh():
    return jax.sharding.Mesh(np.array(jax.devices()), ("d",))


def layer(x):
    return jnp.tanh(x @ x.T).sum(1)


def with_dropout(key):
    return jnp.where(jax.random.bernoulli(key, 0.8, X.shape), X, 0)


def printing(x):
    jax.debug.print("", ordered=True)
    return x * 2


PROGRAMS = {
    "jit": lambda: jax.jit(layer)(X),
    "eager": lambda: layer(jnp.asarray(X)),
    "grad": lambda: jax.grad(lambda x: jax.jit(layer)(x).sum())(X),
    "vmap": lambda: jax.vmap(jax.jit(layer))(X.reshape(2, 4, 3)),
    "scan": lambda: lax.scan(lambda total, row: (total + row.sum(), jnp.sin(total)), 0.0, X)[1],
    "ahead": lambda: jax.jit(layer).lower(X).compile()(X),
    "unused argument": lambda: jax.jit(lambda _, x: x * 3)(1.0, X),
    "random key": lambda: jax.jit(with_dropout)(jax.random.key(0)),
    "side effect": lambda: jax.jit(printing)(X),
    "sharded": lambda: jax.jit(layer)(jax.device_put(X, jax.sharding.NamedSharding(mesh(), P("d")))),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_correct_program_is_checked_quiet_and_unchanged(name):
    expected, results = np.array(PROGRAMS[name]()), []
    report = watched(lambda: results.append(PROGRAMS[name]()))
    np.testing.assert_array_equal(results[0], expected)
    assert (report.findings, report.status, report.coverage.unchecked) == ((), 0, 0)
    assert report.coverage.counts["executions_checked"] == report.coverage.counts["executions_seen"] > 0
    assert [entry.what for entry in report.unchecked] == ["the trace"]


def test_nothing_is_compiled_anew_and_a_buffer_is_still_donated():
    events, step = [], jax.jit(lambda x: x * 2 + 1, donate_argnums=0)
    x = step(jnp.ones(1 << 16) + 0).block_until_ready()
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    address = x.unsafe_buffer_pointer()
    with lazyir.watch() as watcher:
        y = step(x)
    assert (x.is_deleted(), y.unsafe_buffer_pointer(), watcher.report.coverage.compared) == (True, address, 1)
    assert np.array(step(y))[0] == 15
    assert not [event for event in events if "backend_compile" in event]


def wavy(x):
    y = x @ x.T
    z = jnp.cos(y)
    return jnp.tanh(z).sum(1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("only_one", [False, True])
def test_a_miscompiled_op_is_located(dtype, only_one):
    with planted("cosine", factor=-1, only_one=only_one):
        report = watched(lambda: jax.jit(lambda x: wavy(x))(X.astype(dtype)))
    assert (faults(report), report.findings[0].stage) == ([("miscompiled", "z = jnp.cos(y)")], "compiler")


def bfloat16_gradients():
    def loss(weights, x):
        for weight in weights:
            x = x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
            x = jnp.tanh(x @ weight)
        return (x * x).sum()

    chance = np.random.default_rng(0)
    weights, x = (chance.normal(0, 0.2, shape).astype(jnp.bfloat16) for shape in ((4, 32, 32), (64, 32)))
    return jax.jit(jax.grad(loss))(list(weights), x)


@pytest.mark.parametrize("op", ["rsqrt", "tanh"])
def test_a_tenth_too_much_in_bfloat16_is_not_taken_for_rounding(op):
    with planted(op, factor=1.1):
        report = watched(bfloat16_gradients)
    [(rule, line)] = faults(report)
    assert rule == "miscompiled" and op in line


def test_bfloat16_gradients_of_a_sound_device_are_all_checked():
    report = watched(bfloat16_gradients)
    assert (report.findings, [entry.code for entry in report.unchecked]) == ((), ["no-eager-result"])


@pytest.mark.parametrize(("op", "line"), [("cosine", "y = spread(jnp.exp(x))"), ("tanh", "return jnp.tanh(y) + 1")])
def test_a_miscompiled_op_is_located_inside_and_outside_a_shard_map(op, line):
    if not jax.config.jax_use_shardy_partitioner:
        pytest.skip("without Shardy, a shard_map is not one op")
    spread = jax.shard_map(lambda x: x + lax.psum(jnp.cos(x), "d"), mesh=mesh(), in_specs=P("d"), out_specs=P("d"))

    def function(x):
        y = spread(jnp.exp(x))
        return jnp.tanh(y) + 1

    with planted(op):
        report = watched(lambda: jax.jit(function)(X))
    assert (faults(report), [x.reason for x in report.unchecked[:-1]]) == ([("miscompiled", line)], [])


@pytest.mark.parametrize("is_masked", [False, True])
def test_an_index_that_is_clamped_on_one_device_of_a_shard_map_counts_if_it_reaches_a_result(is_masked):
    if not jax.config.jax_use_shardy_partitioner:
        pytest.skip("without Shardy, a shard_map is not one op")

    def body(table, rows):
        found = table[rows]
        return jnp.where((rows < len(table))[:, None], found, 0) if is_masked else found

    function = jax.jit(jax.shard_map(body, mesh=mesh(), in_specs=(P(), P("d")), out_specs=P("d")))
    report = watched(lambda: function(X, np.array([0, 1, 2, 3, 4, 5, 6, 9])))
    assert faults(report) == [("index-out-of-range", "found = table[rows]")] * (not is_masked)
    assert [entry.code for entry in report.unchecked] == ["no-eager-result"]


def test_a_shard_map_is_checked_and_its_nan_is_traced():
    if not jax.config.jax_use_shardy_partitioner:
        pytest.skip("without Shardy, a shard_map is not one op")

    def body(x):
        return lax.psum(jnp.log(x), "d")

    function = jax.jit(jax.shard_map(body, mesh=mesh(), in_specs=P("d"), out_specs=P()))
    report = watched(lambda: function(X + 2))
    assert (report.findings, report.coverage.compared) == ((), 1)
    assert faults(watched(lambda: function(X))) == [("nan", 'return lax.psum(jnp.log(x), "d")')]


def test_a_nan_inside_a_loop_and_one_in_a_gradient():
    def body(total, row):
        left = 3 - total
        root = jnp.sqrt(left)
        return total + 1, root * row

    def norm(x):
        return jnp.sqrt((x * x).sum())

    assert faults(watched(lambda: lax.scan(body, 0.0, X))) == [("nan", "root = jnp.sqrt(left)")]
    report = watched(lambda: jax.jit(jax.grad(norm))(np.zeros(3, np.float32)))
    assert faults(report) == [("nan", "return jnp.sqrt((x * x).sum())")]


def test_outside_jit_a_nan_counts_unless_it_is_discarded():
    x = jnp.asarray(X)
    assert faults(watched(lambda: jnp.where(x > 0, jnp.log(x), 0).sum())) == []

    def program():
        logarithms = jnp.log(x)
        return logarithms.sum()

    assert faults(watched(program)) == [("nan", "logarithms = jnp.log(x)")]


@pytest.mark.parametrize("size", [4, 1 << 19], ids=["small", "large"])
def test_a_late_nan(size):
    def step(x, n):
        y = x + jnp.sqrt(1500.0 - n if size == 4 else 20.0 - n)
        return y, y.sum()

    def program():
        x, function = jnp.zeros(size), jax.jit(step, donate_argnums=0)
        for n in range(1600 if size == 4 else 60):
            x, _ = function(x, n)

    (finding,) = watched(program).findings
    assert finding.rule == "nan"
    assert (
        finding.details["step"] == 1501
        if size == 4
        else "--steps 15:33" in finding.remedy or finding.details["step"] == 21
    )


def test_an_index_counts_only_where_it_reaches_a_result():
    def lookup(ids, is_masked):
        rows = jnp.asarray(X)[ids]
        return jnp.where((ids < 8)[:, None], rows, 0) if is_masked else rows

    def walk(x):
        def body(n, total):
            return total + x[n + 1]

        return lax.fori_loop(0, 3, body, 0.0)

    ids = np.array([1, 9])
    assert faults(watched(lambda: jax.jit(lookup, static_argnums=1)(ids, True))) == []
    report = watched(lambda: jax.jit(lookup, static_argnums=1)(ids, False))
    assert faults(report) == [("index-out-of-range", "rows = jnp.asarray(X)[ids]")]
    assert faults(watched(lambda: jax.jit(walk)(X[0]))) == [("index-out-of-range", "return total + x[n + 1]")]


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([(X, 1), (X[:5], 1)], "the argument `x` changed from float32[8,3] to float32[5,3]"),
        ([(X, 1), (X.astype(np.float16), 1)], "the argument `x` changed from float32[8,3] to float16[8,3]"),
        ([(X, 1), (X, 2), (X, 3)], "2 more times: the static argument `power` changed from 1 to 2"),
        ([(X, True), (X, False)] * 3, None),
    ],
)
def test_a_recompile_has_its_argument_and_its_reason(calls, words):
    function = jax.jit(lambda x, power: x ** int(power), static_argnums=1)
    report = watched(lambda: [function(*call) for call in calls])
    assert [words in x.message for x in report.findings if x.severity == "warning"] == [True] * bool(words)
    assert 0 < min(report.time.compiling_by_cause.values()) < report.time.compiling < report.time.total


def test_a_function_that_is_made_anew_in_a_loop():
    (finding,) = watched(lambda: [jax.jit(lambda x: x + 1)(X) for _ in range(3)]).findings
    assert (finding.severity, "outside the loop" in finding.remedy) == ("warning", True)


def test_steps_are_counted_for_each_line():
    def program():
        function = jax.jit(layer)
        for _ in range(6):
            jnp.sin(function(X))

    assert watched(program, steps=range(2, 4)).coverage.counts["executions_checked"] == 4
    late = watched(program, steps=range(9, 10))
    assert ("lower --steps" in late.unchecked[0].reason, late.coverage.compared) == (True, 0)


def test_what_is_not_seen_is_said_and_does_not_pass():
    ahead = jax.jit(lambda x: x - 7).lower(X).compile()
    assert watched(lambda: ahead(X)).status == 2
    thread = threading.Thread(target=lambda: jax.jit(layer)(X))
    assert watched(lambda: (thread.start(), thread.join())).status == 2
    assert watched(lambda: jax.jit(layer)(X), memory=16).status == 2


def test_a_release_without_the_private_names_is_refused(monkeypatch):
    monkeypatch.delattr("jax._src.pjit._get_fastpath_data")
    report = watched(lambda: None)
    assert (report.status, "cannot attach to jax" in report.unchecked[0].reason) == (2, True)


def test_the_error_by_module():
    def model(x):
        with jax.named_scope("shift"):
            x = (x + 300) - 300
        with jax.named_scope("head"):
            return jnp.tanh(x)

    report = watched(lambda: jax.jit(model)(X.astype(jnp.bfloat16)), accuracy=True)
    assert ("loses-accuracy", "x = (x + 300) - 300") in faults(report)
    assert [row.module for row in report.accuracy] == ["shift", "head"]


@pytest.mark.parametrize("rule", ["miscompiled", "nan"])
def test_a_capture_is_reduced_to_a_script_for_jax(tmp_path, rule):
    with planted("cosine" if rule == "miscompiled" else ""):
        watched(lambda: jax.jit(lambda x: wavy(x) if rule == "miscompiled" else wavy(jnp.log(x)))(X), out=tmp_path)
        (capture,) = tmp_path.glob("*.lazyir")
        assert lazyir.check(lazyir.load(capture)).findings[0].details["reproduced"]
    assert CliRunner().invoke(main, ["reduce", str(capture)], catch_exceptions=False).exit_code == 0
    assert len(lazyir.load(capture.with_suffix(".reduced.lazyir"))[0].nodes) == 1
    done = subprocess.run([sys.executable, capture.with_suffix(".reduced.py")], capture_output=True, text=True)
    assert done.stdout.endswith("The fault is there.\n" if rule == "nan" else "does not show.\n"), done.stderr


SCRIPT = """
import jax, jax.numpy as jnp
def test_root():
    print(jax.jit(lambda x: jnp.sqrt(x - 2))(jnp.ones(2)))
test_root()
"""


def test_the_command_and_the_pytest_plugin(tmp_path):
    (tmp_path / "test_it.py").write_text(SCRIPT)

    def python(*arguments):
        return subprocess.run([sys.executable, "-m", *arguments], cwd=tmp_path, capture_output=True, text=True)

    done = python("lazyir", "watch", "--report", "run.json", "--fail-on", "warning", "test_it.py")
    assert (done.returncode, done.stdout, "compared with the graph" in done.stderr) == (1, "[nan nan]\n", True)
    assert json.loads((tmp_path / "run.json").read_text())["findings"][0]["source"]["line"] == 4
    assert "warning[nan]" in python("pytest", "--lazyir", "--lazyir-fail-on", "warning").stdout


def test_the_sample_of_the_manual():
    report = watched(lambda: runpy.run_path(str(ROOT / "samples" / "train_jax.py")))
    assert faults(report) == [
        ("index-out-of-range", "vectors = table[tokens]"),
        ("recompile", "table, value = step(table, jnp.array(batch))"),
    ]


def test_a_long_loop_returns_to_the_fast_path_and_is_still_counted(monkeypatch):
    from lazyir.hook.jax.session import JaxSession

    slow_calls, shows_nan = [], JaxSession._shows_nan
    monkeypatch.setattr(JaxSession, "_shows_nan", lambda *a, **k: slow_calls.append(1) or shows_nan(*a, **k))

    def program(poisoned_from=None):
        step = jax.jit(lambda s, key, d: ({"w": s["w"] + 1}, jax.random.split(key)[0], jnp.sqrt(s["w"].mean() - d)))
        state, key = {"w": np.zeros((2048, 2048), np.float32)}, jax.random.key(0)
        for number in range(60):
            state, key, loss = step(state, key, 1e3 if number >= (poisoned_from or 60) else 0.0)
        return float(loss), jax.random.key_data(key).tolist()

    with lazyir.watch() as watcher:
        result = program()
    assert (result, watcher.report.coverage.counts["steps_seen"]) == (program(), 60)
    assert len(slow_calls) < 12
    assert [rule for rule, _ in faults(watched(lambda: program(poisoned_from=40)))] == ["nan"]


def test_a_slope_that_grad_saved_outside_jit_is_explained():
    loss = jax.jit(lambda w, x: jnp.sqrt(((x - w) ** 2).sum(-1)).mean())
    report = watched(lambda: jax.grad(loss)(jnp.ones(3), jnp.ones((2, 3))))
    assert [x.rule for x in report.findings if "a slope that the forward pass saved" in x.remedy] == ["nan"]
    report = watched(lambda: jax.jit(jax.grad(loss))(jnp.ones(3), jnp.ones((2, 3))))
    assert [(x.details["call"], x.module) for x in report.findings if x.rule == "nan"] == [("div", None)]
