"""The `%%lazyir` cell magic: `%load_ext lazyir`."""

import shlex
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """Register `%%lazyir`."""

    def lazyir(line: str, cell: str) -> None:
        """Run the cell under lazyir.watch and print the report, which is also left in `lazyir_report`.

        Usage: %%lazyir [RULE_TO_IGNORE ...]
        """
        from IPython.core.error import UsageError

        from lazyir.errors import Error
        from lazyir.hook.watcher import watch
        from lazyir.render.text import print_report

        try:
            with watch(ignore=shlex.split(line)) as watcher:
                outcome = shell.run_cell(cell)
        except Error as error:
            raise UsageError(str(error)) from None
        shell.user_ns["lazyir_report"] = watcher.report
        print_report(watcher.report)
        if not outcome.success:  # Its traceback is already shown, but "Run All" has to stop here.
            raise UsageError("the cell failed")

    shell.register_magic_function(lazyir, "cell")
