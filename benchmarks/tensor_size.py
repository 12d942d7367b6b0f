"""Diagnose pytorch/xla#2881 on tensors from 3 to 2^31 elements, under a cap of 2 GiB, to show that size costs nothing.

The cap needs a Unix.
"""

import resource
import time
import timeit
from functools import partial

import lazyir


def dump(rows: int, columns: int) -> str:
    """A write that is cut to one column fewer, and is transposed after it has been padded again."""
    old, new = f"{rows},{columns - 1}", f"{rows},{columns}"
    window = f"size=({old}), stride=({columns - 1}, 1), storage_offset=0"
    return f"""IR {{
      %0 = f32[{new}] xla::device_data()
      %1 = f32[{old}] aten::resize(%0), size=({old})
      %2 = f32[{old}] xla::device_data()
      %3 = f32[{old}] xla::as_strided_view_update(%2, %1), {window}
      %4 = f32[{old}] aten::as_strided(%3), {window}
      %5 = f32[{new}] aten::resize(%4), size=({new})
      %6 = f32[{columns},{rows}] aten::permute(%5), dims=(1, 0), ROOT=0
    }}"""


def diagnose(text: str) -> None:
    (finding,) = lazyir.check(lazyir.parse(text)).findings
    assert finding.rule == "update-before-resize"


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    first = None
    for rows, columns in ((1, 3), (2**5, 2**5), (2**10, 2**10), (2**15, 2**16)):
        timer = timeit.Timer(partial(diagnose, dump(rows, columns)), timer=time.process_time)
        seconds = min(timer.repeat(repeat=10, number=1))
        first = first or seconds
        print(f"{rows * columns:>13,} elements  {seconds * 1e3:5.1f} ms  {seconds / first:4.1f} times the smallest")
    print(f"CPU time of the whole process: {time.process_time():.1f} s")


if __name__ == "__main__":
    main()
