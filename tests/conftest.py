import importlib.util
import os
import shutil
import signal
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")

if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # As in a background job. Some tests interrupt their children.
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so its examples would vary with the test order.
providers._get_local_constants = lambda: providers._local_constants

NEEDS = {
    "xla": ("torch-xla is not installed", importlib.util.find_spec("torch_xla")),
    "jax": ("JAX is not installed", importlib.util.find_spec("jax")),
    "browser": ("Chromium is not on PATH", shutil.which("chromium")),
}


def pytest_addoption(parser):
    about = "run live tests on a CPU device that passes on NaN in max, and whose random numbers are not lazyir's"
    parser.addoption("--other-device", action="store_true", help=about)


def pytest_configure(config):
    if config.getoption("--other-device"):
        os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_min_max=false"


@pytest.fixture
def other_generator(monkeypatch):
    """The device has only one default generator, so it is the interpreter that is given another."""
    from lazyir.hook.pytorch.xla.adapter import Xla
    from lazyir.ops.hlo import sources

    device = replace(Xla().device(), unknown=Xla().device().unknown | {"random"})
    monkeypatch.setattr(Xla, "device", lambda _: device)
    monkeypatch.setitem(sources._GENERATORS, "rng_default", sources.three_fry)


@pytest.fixture(autouse=True)
def _other_device(request):
    if request.config.getoption("--other-device") and request.node.get_closest_marker("xla"):
        request.getfixturevalue("other_generator")


def pytest_runtest_setup(item):
    for marker, (reason, present) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            pytest.skip(reason)
