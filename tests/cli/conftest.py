import pytest
from click.testing import CliRunner

from lazyir.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `lazyir ARGUMENTS` in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return invoke
