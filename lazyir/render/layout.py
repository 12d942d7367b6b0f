"""Have Graphviz lay a scene out, once for each distinct scene, and draw DOT."""

from __future__ import annotations

import json
import os
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import graphviz
import pygraphviz

from lazyir.render.boxes import Box
from lazyir.render.scenes import Link, Scene

# In pixels. The page sets its boxes in a 12-pixel monospace font, so their sizes are known without measuring.
_CHARACTER = 7.25
_LINE = 16
_PADDING = 24
_POINTS_PER_INCH = 72


class Plan(NamedTuple):
    """All that the layout of a scene depends on."""

    sizes: tuple[tuple[int, int], ...]
    links: tuple[Link, ...]
    direction: str


def plan_of(scene: Scene) -> Plan:
    return Plan(tuple(map(_size, scene.boxes)), tuple(scene.links), direction(scene))


def direction(scene: Scene) -> str:
    """Downwards; but many boxes side by side read better as a list, with the data flowing to the right."""
    ranks = [0] * len(scene.boxes)
    for link in scene.links:
        if link.style != "port":
            ranks[link.head] = max(ranks[link.head], ranks[link.tail] + 1)
    widths = Counter(rank for rank, box in zip(ranks, scene.boxes, strict=True) if box.kind != "port")
    return "LR" if len(widths) <= 2 and max(widths.values(), default=0) > 4 else "TB"


def edge_weights(link: Link) -> dict[str, str]:
    """The path runs straight, and links to the outside give way."""
    return {"weight": {"path": "200", "skip": "200", "plain": "16", "far": "1", "port": "1"}[link.style]}


def geometry(plan: Plan) -> dict[str, Any]:
    """Where the boxes and links of `plan` go, in pixels from the top left."""
    dot = graphviz.Digraph(
        graph_attr={"rankdir": plan.direction, "nodesep": "0.3", "ranksep": "0.36" if plan.direction == "TB" else "1"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowsize": "0.7"},
    )
    for index, (width, height) in enumerate(plan.sizes):
        dot.node(str(index), width=f"{width / _POINTS_PER_INCH:.3f}", height=f"{height / _POINTS_PER_INCH:.3f}")
    for index, link in enumerate(plan.links):
        dot.edge(str(link.tail), str(link.head), id=str(index), **edge_weights(link))
    drawn = json.loads(draw(dot, "json0"))
    _, _, width, height = (round(float(number)) for number in drawn["bb"].split(","))

    def point(text: str) -> tuple[int, int]:
        x, y = text.split(",")[-2:]
        return round(float(x)), round(height - float(y))

    def curve(text: str) -> str:
        _tip, start, *controls = (f"{x},{y}" for x, y in map(point, text.split()))
        return f"M{start}C{' '.join(controls)}"

    centres = (point(box["pos"]) for box in drawn.get("objects", ()))
    return {
        "size": [width, height],
        "boxes": [[x - w // 2, y - h // 2, w, h] for (x, y), (w, h) in zip(centres, plan.sizes, strict=True)],
        "links": [curve(edge["pos"]) for edge in sorted(drawn.get("edges", ()), key=lambda edge: int(edge["id"]))],
    }


def draw(dot: graphviz.Digraph, output_format: str) -> bytes:
    """`dot` in one of Graphviz's output formats, made by the Graphviz that pygraphviz bundles."""
    _load_fonts()
    return _run(dot.source, output_format)


def _run(source: str, output_format: str) -> bytes:
    graph = pygraphviz.AGraph(string=source)
    try:
        return bytes(graph.draw(format=output_format, prog="dot"))
    finally:
        graph.close()


@cache
def _load_fonts() -> None:
    """The bundled fontconfig complains, once and from C, about harmless lines in a newer system's configuration."""
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            _run("digraph { a }", "svg")
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def _size(box: Box) -> tuple[int, int]:
    badges = sum(len(badge) + 3 for badge in (box.tag, box.health) if badge)
    heading = len(box.name) + 1 + len(box.title) + badges + (2 if box.kind in ("group", "stack") else 0)
    characters = max([heading, *(len(line.text) for line in box.lines)])
    characters += -characters % 4  # Like groups then differ less often, and share a layout.
    return round(characters * _CHARACTER) + _PADDING, (24 if box.kind == "port" else 30) + _LINE * len(box.lines)
