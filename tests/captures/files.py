"""The recorded captures, and altered copies of them."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

VERSION1 = Path(__file__).with_name("version1")
NAMES = sorted(path.stem for path in VERSION1.glob("*.lazyir"))


def recorded(name):
    return VERSION1 / f"{name}.lazyir"


def unpacked(file):
    """The manifest, and the other members by name."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("capture.json")), members


def packed(manifest, members, path="altered.lazyir", compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("capture.json", manifest if isinstance(manifest, str) else json.dumps(manifest))
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def altered(name, *changes):
    """A copy in the current folder. Each change is the keys that lead to a place in the manifest, and a value."""
    manifest, members = unpacked(recorded(name))
    for *keys, value in changes:
        put(manifest, keys, value)
    return packed(manifest, members)


def put(data, keys, value):
    for key in keys[:-1]:
        data = data[key]
    data[keys[-1]] = value


def places(data, keys=()):
    """The keys that lead to each value inside `data`, with that value."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield (*keys, key), value
        yield from places(value, (*keys, key))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def report(cli, file):
    return json.loads(cli("check", file, "--format", "json").stdout)
