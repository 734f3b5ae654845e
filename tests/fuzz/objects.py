"""Damages saved objects where no checksum can tell, and then uses them.

A script's first byte picks a fixture, and each six bytes after it make one change. The file is
saved again, so that its checksums hold, and only the last kind of change tears its bytes.
"""

import copy
import shutil
import struct
from pathlib import Path

import numpy as np
import skimage.data

import nearkin as nk
from nearkin.io import saved

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = [saved.read(path) for path in sorted(FIXTURES.rglob("*.nk"))]
SCRIPTS = [bytes([number]) for number in range(len(FILES))]
CHANGE = struct.Struct("<BBHBB")
NUMBERS = [0, 1, -1, 2, 3, 16, 255, 10**5, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, 0.5, 1e30, 1e-30]
NUMBERS += [np.nan, np.inf]
VALUES = [*NUMBERS, None, True, "", "hamming", "cosine", "float64", "uint8", "../x", [], [1], {}]
DTYPES = ["u1", "i1", "u2", "i4", "u4", "i8", "f2", "f4", "f8", "?"]
PHOTO = skimage.data.coffee()[::4, ::4]


def places(tree):
    """Yield each container and key within JSON."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def changed(array, how, place, pick):
    if how < 3 and array.size:
        array = array.copy()
        number = np.array(NUMBERS[pick % len(NUMBERS)]).astype(array.dtype)
        array.flat[slice(None) if how == 2 else place % array.size] = number
    elif how == 3 and array.ndim:
        axis = pick % array.ndim
        array = array.take(range(place % (array.shape[axis] + 1)), axis)
    elif how == 4 and array.ndim:
        array = np.concatenate([array, array], pick % array.ndim)
    elif how == 5:
        array = [array.ravel(), array[None], array.T][pick % 3]
    elif how == 6:
        array = array.astype(DTYPES[pick % len(DTYPES)])
    return array


def write(script, folder):
    """Write the damaged object, and return its path."""
    sound = FILES[sum(script[:1]) % len(FILES)]
    arrays, metadata, tears = dict(sound.arrays), copy.deepcopy(sound.metadata), []
    body = script[1 : 1 + 8 * CHANGE.size]
    for how, which, place, pick, _ in CHANGE.iter_unpack(body[: len(body) // 6 * 6]):
        how %= 12
        if how < 8 and arrays:
            name = sorted(arrays)[which % len(arrays)]
            array = arrays.pop(name)
            if how < 7:
                arrays[name] = changed(array, how, place, pick)
        elif how < 11 and (found := list(places(metadata))):
            tree, key = found[which % len(found)]
            tree[key] = copy.copy(VALUES[pick % len(VALUES)])
        else:
            tears.append((place, pick))
    path = opened = folder / "object.nk"
    if (sound.path.parent / "manifest.nk").exists():
        opened = shutil.copytree(sound.path.parent, folder / "object", dirs_exist_ok=True)
        path = opened / sound.path.name
    saved.write(path, sound.tag, arrays, metadata)
    contents = bytearray(path.read_bytes())
    for place, byte in tears:
        contents[place % len(contents)] = byte
    path.write_bytes(contents)
    return opened


def rows(columns, metric):
    if columns > 1000:
        raise nk.TooLargeError("no user would bring such rows")
    values = np.random.default_rng(0).integers(0, 256, (30, columns), np.uint8)
    return values if metric == "hamming" else values.astype("f4")


def use_index(index):
    queries = rows(index.dimension, index.metric)
    index.search(queries, 5)
    index.search_radius(queries[:1], 100)
    index.add(queries.astype(index.structure.dtype))
    index.search(queries[0:1], 80)


def use_encoder(encoder):
    descriptors, ones = rows(encoder.dimension, encoder.metric), np.ones(30)
    points = rows(2, "l2")
    features = nk.Features(
        points, descriptors, encoder.metric, (256, 256), scales=ones, angles=ones
    )
    encoder.score([features], [encoder.encode(features)])


USES = {
    "Index": use_index,
    "Encoder": use_encoder,
    "Features": lambda features: nk.match_images(features, features),
    "Clustering": lambda found: found.assign(found.centroids),
    "Projection": lambda projection: projection.apply(rows(len(projection.centre), "l2")),
    "PartModel": lambda model: model.find(PHOTO),
    "ImageClassifier": lambda classifier: classifier.predict([PHOTO]),
    "PhotoIndex": lambda index: index.search(PHOTO),
}


def read(path):
    found = nk.load(write(path.read_bytes(), path.parent), verify=False)
    next(use for name, use in USES.items() if isinstance(found, getattr(nk, name)))(found)
