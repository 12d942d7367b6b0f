import pytest

from tests.xla.harness import agrees
from tests.xla.programs import PROGRAMS

pytestmark = pytest.mark.xla


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_interpreter_gives_the_devices_results(name):
    function, arguments, options = PROGRAMS[name]
    agrees(function, *arguments, **options)
