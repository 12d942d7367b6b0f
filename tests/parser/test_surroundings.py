"""A dump as people save or paste it gives the graph of its clean text."""

import csv
import html
import io
import json
import pprint
import random
import re
import textwrap
from dataclasses import replace
from itertools import zip_longest

import pytest

import lazyir
from tests.parser.dumps import EVERY_FORM, HLO, LINES, TEXT, joined, recorded


def each(decorate):
    return lambda text: joined(decorate(n, line) for n, line in enumerate(text.splitlines(), 1))


def csv_row(n, line):
    row = io.StringIO()
    csv.writer(row, quoting=csv.QUOTE_ALL, lineterminator="").writerow([f"2025-01-01T00:00:{n % 60:02}Z", line, "INFO"])
    return row.getvalue()


def notebook(output):
    return json.dumps({"cells": [{"source": ['print(text.split("IR {"))'], "outputs": [output]}]}, indent=1)


LINE_FOR_LINE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "doubled cr": lambda text: text.replace("\n", "\r\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last line break": str.rstrip,
    "unindented": each(lambda n, line: line.lstrip()),
    "tabs": each(lambda n, line: f"\t{line}\t"),
    "padded": each(lambda n, line: line.ljust(300)),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "html entities": lambda text: html.escape(text).replace("  ", "&nbsp;&nbsp;"),
    "html page": lambda text: f'<pre><code class="text">{html.escape(text)}</code></pre>',
    "html spans": each(lambda n, line: f'<span style="color:red">{html.escape(line)}</span><br>'),
    "colours": each(lambda n, line: "\x1b[0m" + re.sub(r"\d+", "\x1b[1;36m\\g<0>\x1b[0m", line)),
    "comment": each(lambda n, line: f"# {line}".rstrip()),
    "c comment": each(lambda n, line: f"// {line}"),
    "quoted twice": each(lambda n, line: f"> > {line}"),
    "added in a patch": each(lambda n, line: f"+{line}"),
    "numbered": each(lambda n, line: f"{n:6}\t{line}"),
    "grep": each(lambda n, line: f"logs/run.log:{n + 95}:{line}"),
    "pytest": each(lambda n, line: f"E       {line}"),
    "torchrun": each(lambda n, line: f"[default0]:{line}"),
    "logging": each(lambda n, line: f"2025-12-31 23:59:{n % 60:02},{n * 37 % 1000:03} INFO train.py:12] {line}"),
    "uptime": each(lambda n, line: f"[{n * 1.7:8.3f}] {n} {line}"),
    "request ids": each(lambda n, line: f"{random.Random(n).getrandbits(64):x}1 | {line}"),
    "ray": each(lambda n, line: f"\x1b[36m(Worker pid=4242, ip=192.0.2.7)\x1b[0m {line}"),
    "first line only": lambda text: f"INFO:root:graph of step 3: {text}",
    "progress bar": each(lambda n, line: f" 10%|#  | {n}/99 [00:01<00:09]\r{line}"),
    "docker": each(lambda n, line: json.dumps({"log": f"[0] {line}\n", "time": f"2025-01-01T00:00:{n % 60:02}Z"})),
    "json lines": each(lambda n, line: json.dumps({"ts": 1735689600.5 + n, "message": line, "level": "info"})),
    "csv": each(csv_row),
}
REARRANGED = {
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "fenced": lambda text: f"Look:\n```text\n{text.rstrip()}```\nIs `%1 = f32[4]{{0}} aten::expand(%0)` right?\n",
    "repr": lambda text: f">>> text\n{text!r}\n",
    "bytes": lambda text: repr(text.encode()),
    "in a json object": lambda text: json.dumps({"step": 1, "ir": text.rstrip(), "loss": 0.5}),
    "escaped twice": lambda text: json.dumps({"error": repr(text)}),
    "escaped with a prefix": lambda text: repr(textwrap.indent(text, "[rank0] ")),
    "notebook output": lambda text: notebook({"text": text.splitlines(keepends=True)}),
    "notebook output, stripped": lambda text: notebook({"text": text.strip().splitlines(keepends=True)}),
    "notebook result": lambda text: notebook({"data": {"text/plain": [repr(text)]}}),
    "minified notebook": lambda text: json.dumps({"cells": [{"outputs": [{"text": text.splitlines(keepends=True)}]}]}),
    "python source": lambda text: f'DUMP = """{text}"""\nprint(DUMP)\n',
    "html breaks": lambda text: "<p>" + html.escape(text).replace("\n", "<br/>") + "</p>",
    "syslog": lambda text: "Jan  1 00:00:00 host python[7]: " + text.replace("\n", "#012"),
    "noisy": each(lambda n, line: f"{line}\nWARNING: loader has {n} rows left, loss=0.5, step=2\nLoading..."),
}


def described(dump):
    return [(graph, graph.era, graph.truncated, graph.damage, graph.record, graph.name) for graph in dump]


def node_lines(dump):
    return [graph.line_of(node) for graph in dump for node in graph.nodes]


@pytest.mark.parametrize("name", EVERY_FORM)
@pytest.mark.parametrize("form", LINE_FOR_LINE)
def test_decorated_lines_keep_their_graph_and_their_numbers(form, name):
    clean, found = lazyir.parse(recorded(name)), lazyir.parse(LINE_FOR_LINE[form](recorded(name)))
    assert described(found) == described(clean)
    assert node_lines(found) == node_lines(clean)


@pytest.mark.parametrize("name", EVERY_FORM)
@pytest.mark.parametrize("form", REARRANGED)
def test_rearranged_lines_keep_their_graph(form, name):
    assert described(lazyir.parse(REARRANGED[form](recorded(name)))) == described(lazyir.parse(recorded(name)))


def test_lines_are_those_of_the_users_file():
    book = REARRANGED["notebook output"](TEXT)
    assert all(node.text in book.splitlines()[node.line - 1] for node in lazyir.parse(book)[0].nodes)
    assert set(node_lines(lazyir.parse(REARRANGED["repr"](TEXT)))) == {2}


@pytest.mark.parametrize("name", ["head-2.1.txt", "head-2.9-scope.txt", "sort-torch.txt", "head-2.9.hlo"])
@pytest.mark.parametrize("prefix", ["", "# "])
@pytest.mark.parametrize("at_words", [False, True])
def test_wrapped_lines_are_joined(name, prefix, at_words):
    clean = lazyir.parse(recorded(name))
    for width in range(60, 141):
        lines = []
        for line in recorded(name).splitlines():
            if at_words:
                pieces = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
                lines += [prefix + piece for piece in pieces]
            else:
                lines += re.findall(f".{{1,{width}}}", prefix + line)
        assert described(lazyir.parse(joined(lines))) == described(clean), width


@pytest.mark.parametrize(
    "change",
    [
        pprint.pformat,
        lambda text: " ".join(text.split()),
        lambda text: text.replace("\n", ""),
        lambda text: text.replace("ROOT=1\n}", "ROOT=1}"),
        lambda text: text.replace("IR {\n", ""),
        lambda text: text.replace(" = ", "  =  ").replace("} aten", "}   aten"),
        lambda text: text.replace("%5, %4", "%5,%4").replace(", keepdim", ",keepdim"),
        lambda text: text.replace("_", "\\_"),
        lambda text: text.replace("keepdim=0", "keepdim=0   <-- here, I think (see below"),
        lambda text: text.replace("ROOT=0", "ROOT=0 # wrong").replace("repeats=2", "repeats=2 // twice"),
        lambda text: text.replace(LINES[7], f"**{LINES[7].strip()}**"),
        lambda text: text.replace(LINES[7], f"--> {LINES[7]}"),
        lambda text: text.replace(LINES[7], f"{LINES[7]}\n{{\n 'lr': 0.1\n}}"),
        each(lambda n, line: f"│ {line:<140} │"),
        lambda text: f"{text}The fault is in\n{LINES[7]}\nI think.\n",
    ],
)
def test_retouched_text(change):
    assert described(lazyir.parse(change(TEXT))) == described(lazyir.parse(TEXT))


@pytest.mark.parametrize("between", ["", "\n", "\ufeff", " and then "])
def test_files_that_were_concatenated(between):
    assert list(lazyir.parse(TEXT.rstrip() + between + TEXT)) == list(lazyir.parse(TEXT)) * 2


def test_modules_and_graphs_in_one_file():
    dump = lazyir.parse(TEXT + HLO + "and\n" + HLO + TEXT, "log")
    assert [(graph.position, graph.dialect) for graph in dump] == list(enumerate(["lazy", "hlo", "hlo", "lazy"]))
    lines = (TEXT + HLO + "and\n" + HLO).splitlines()
    for part in (dump[2], *dump[2].computations.values()):
        assert all(lines[part.line_of(node) - 1].strip() == node.text for node in part.nodes)
        assert part.line >= dump[2].line


WRITERS = {
    "rank": lambda rank, n, line: f"[rank{rank}]:{line}",
    "host and clock": lambda rank, n, line: f"10:00:{n % 60:02}.{n * 7:04} 192.0.2.1{rank} {line}",
    "names": lambda rank, n, line: f"{['alpha', 'beta', 'gamma'][rank]}  | {line}",
    "counter": lambda rank, n, line: f"{n} worker-{rank} {line}",
    "after the line": lambda rank, n, line: json.dumps({"message": line, "rank": rank}),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "names",
    [
        ("head-2.1.txt", "head-2.9.txt", "head-2.1.txt"),
        ("steps-2.9.txt.0", "steps-2.1.txt.0", "steps-2.9.txt.0"),
        ("head-2.9.hlo", "head-2.9.hlo", "head-2.1.dot"),
    ],
)
def test_interleaved_processes_are_told_apart(writer, names):
    expected = sorted(repr(entry[1:]) + repr(entry[0].nodes) for n in names for entry in bare(recorded(n)))
    for seed in range(10):
        queues = [recorded(name).splitlines() for name in names]
        turns = [rank for rank, queue in enumerate(queues) for _ in queue]
        random.Random(seed).shuffle(turns)
        log = joined(WRITERS[writer](rank, n + 100, queues[rank].pop(0)) for n, rank in enumerate(turns))
        assert sorted(repr(entry[1:]) + repr(entry[0].nodes) for entry in bare(log)) == expected, seed


def bare(text):
    """`described`, without line numbers."""
    return described(replace(g, nodes=tuple(n._replace(line=0) for n in g.nodes)) for g in lazyir.parse(text))


def test_processes_that_nothing_tells_apart_are_refused():
    mixed = joined(line for pair in zip_longest(LINES, LINES) for line in pair)
    with pytest.raises(lazyir.Error, match=r"line 4: %0 comes twice, because the lines of two graphs are mixed"):
        lazyir.parse(mixed)


def test_a_diff_of_two_dumps_is_refused():
    diff = joined(f" {line}" for line in LINES).replace(f" {LINES[7]}", f"-{LINES[7]}\n+{LINES[7]}")
    with pytest.raises(lazyir.Error, match=r"line 9: %6 comes twice.*If this is a diff"):
        lazyir.parse(diff)
