"""Rewrite the recorded set of the installed torch-xla: `PJRT_DEVICE=CPU python -m tests.ops.lazy.record`."""

from pathlib import Path

from tests.ops.lazy.harness import VERSION, record
from tests.ops.lazy.layer_programs import LAYER_PROGRAMS
from tests.ops.lazy.models import MODELS
from tests.ops.lazy.programs import PROGRAMS
from tests.ops.lazy.recording import save


def main():
    programs = {**MODELS, **PROGRAMS, **LAYER_PROGRAMS}
    recordings = {
        name: record(function, *arguments, **options) for name, (function, arguments, options) in programs.items()
    }
    save(Path(__file__).parent / "recorded" / f"{VERSION[0]}.{VERSION[1]}.json.xz", recordings)


if __name__ == "__main__":
    main()
