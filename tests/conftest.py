import importlib.util
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so its examples would vary with the test order.
providers._get_local_constants = lambda: providers._local_constants

NEEDS = {
    "xla": ("torch-xla is not installed", importlib.util.find_spec("torch_xla")),
    "browser": ("Chromium is not on PATH", shutil.which("chromium")),
}


def pytest_runtest_setup(item):
    for marker, (reason, present) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            pytest.skip(reason)
