import pytest

from tests.ops.lazy.harness import agrees
from tests.ops.lazy.models import MODELS
from tests.ops.lazy.programs import PROGRAMS

pytestmark = pytest.mark.xla


@pytest.mark.parametrize("name", [*PROGRAMS, *MODELS])
def test_the_interpreter_gives_the_devices_results(name):
    function, arguments, options = {**PROGRAMS, **MODELS}[name]
    agrees(function, *arguments, **options)
