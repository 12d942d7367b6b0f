"""Build and run small HLO modules."""

import numpy as np

import lazyir
from lazyir.ops.dtypes import shape_of
from lazyir.ops.resolve import resolve


def computation(name, parameters, *lines):
    """`parameters` are the shapes of p0, p1, ...; the last line is the root."""
    body = [f"p{k} = {shape} parameter({k})" for k, shape in enumerate(parameters)] + list(lines)
    return f"{name} {{\n  " + "\n  ".join(body) + "\n}\n"


def binary(name, op, dtype="f32"):
    return computation(name, [f"{dtype}[]"] * 2, f"r = {dtype}[] {op}(p0, p1)")


def module(parameters, *lines, using=()):
    return lazyir.parse("HloModule m\n" + "".join(using) + computation("ENTRY main", parameters, *lines))[0]


def run(lines, *inputs, using=(), **options):
    """The results as lists, of a module whose parameters p0, p1, ... are `inputs`."""
    graph = module([shape_of(x).brief() for x in inputs], *lines.split(";"), using=using)
    return [x.tolist() for x in lazyir.run(graph, dict(enumerate(inputs)), **options)]


def problem(parameters, line):
    """What is wrong with the last instruction."""
    return resolve(module(parameters, line)).steps[-1].resolved.problem


def f32(values):
    return np.array(values, np.float32)


def s32(values):
    return np.array(values, np.int32)
