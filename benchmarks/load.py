"""Load a save file of repeated steps: time against reading its lines, and memory against one of a tenth the size.

Takes the file's size in MB, 1000 by default. The file is written to the temporary folder and removed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.parse import graph_text

HEADING = "[ScheduleSyncTensorsGraph]\nTensorsGraphInfo:\n  step (train.py:67)\n  <module> (train.py:174)\n\n"
MEASURE = """
import resource, sys, time
import lazyir
lazyir.load
start = time.process_time()
with open(sys.argv[1], encoding="utf-8") as lines:
    sum(1 for _ in lines)
middle = time.process_time()
dump = lazyir.load(sys.argv[1])
end = time.process_time()
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(f"{len(dump):,} steps: lines {middle - start:.1f} s, load {end - middle:.1f} s, peak {peak:.0f} MB")
"""


def record(nodes: int, width: int) -> str:
    graph = graph_text(nodes, width=width)
    return f"{HEADING}Root Hashes: ({width:x})\n\n## BEGIN_GRAPH\n{graph}\nGraph Hash: {width:x}\n\n## END_GRAPH\n\n"


def main() -> None:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for nodes, size in ((5_000, megabytes / 10), (5_000, megabytes), (30, megabytes)):
        cycle = "".join(record(nodes, width) for width in (8, 16, 24))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "steps.txt.0"
            with path.open("w", encoding="utf-8") as file:
                for _ in range(int(size * 1e6 / len(cycle))):
                    file.write(cycle)
            print(f"{size:,.0f} MB, 3 distinct graphs of {nodes:,} nodes, ", end="", flush=True)
            subprocess.run([sys.executable, "-c", MEASURE, path], check=True)


if __name__ == "__main__":
    main()
