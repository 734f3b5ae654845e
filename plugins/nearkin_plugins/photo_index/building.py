"""Learns a model from a sample of the photos, and takes photos in, a batch at a time."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nearkin as nk
from nearkin_plugins.photo_index.changes import Changes
from nearkin_plugins.photo_index.describing import Coded, Model, Reader, Seen, each
from nearkin_plugins.photo_index.segments import State
from nearkin_plugins.photo_index.sketches import Sketcher

#: Photos between two saves, which is the most that an interrupted run loses after its sample.
BATCH = 512

_SAMPLE_BYTES = 1 << 28
_SMALLEST_SAMPLE = 600
_SAMPLE_PER_ROOT = 10
_SAMPLE_FOR_SKETCHES = 16


class Work(NamedTuple):
    """Where a call runs."""

    context: nk.Context
    executor: Executor | None


def _sample(
    reader: Reader, root: Path, names: Sequence[str], wanted: int, work: Work
) -> dict[str, Seen | str]:
    """Read photos in a random order, until enough have keypoints or they fill the budget."""
    order = [names[at] for at in np.random.default_rng(work.context.seed).permutation(len(names))]
    sample: dict[str, Seen | str] = {}
    size = useful = 0
    while useful < wanted and size < _SAMPLE_BYTES and len(sample) < len(order):
        # One round is enough, unless nearly all photos are blank or broken.
        chosen = order[len(sample) : len(sample) + wanted]
        paths = [os.path.join(root, name) for name in chosen]
        with contextlib.closing(each(reader, paths, *work, "Sampling photos")) as outcomes:
            for name, seen in zip(chosen, outcomes):
                sample[name] = seen
                if isinstance(seen, Seen):
                    size += seen.features.descriptors.nbytes + seen.thumbnail.nbytes
                    useful += len(seen.features) > 0
                if size >= _SAMPLE_BYTES:
                    break
        if 4 * useful >= wanted:
            break
    return sample


def learn(
    reader: Reader,
    encoder: nk.Choice | nk.Encoder,
    rerank: bool,
    root: Path,
    names: Sequence[str],
    work: Work,
) -> tuple[Model, dict[str, Seen | str]]:
    """Return the model for these photos, and those that were read to learn it."""
    wanted = max(_SMALLEST_SAMPLE, _SAMPLE_PER_ROOT * math.isqrt(len(names)))
    if isinstance(encoder, nk.Encoder) or reader.extractor is None:
        wanted = _SAMPLE_FOR_SKETCHES
    sample = _sample(reader, root, names, wanted, work)
    features = [seen.features for seen in sample.values() if isinstance(seen, Seen)]
    if not features:
        reason = next(iter(sample.values()), "there are none")
        raise nk.InputError(f"no photo in {root} can be read: {reason}")
    photos = len(names) * sum(len(each) > 0 for each in features) // len(sample)
    if not any(map(len, features)):  # Blank photos can still be indexed, as can their duplicates.
        form = features[0].descriptors
        zeros = np.zeros((1, form.shape[1]), form.dtype)
        features = [nk.Features(np.zeros((1, 2)), zeros, features[0].metric)]
    if isinstance(encoder, nk.Encoder):
        encoder.encode(features[0], context=work.context)  # It refuses another extractor's.
        trained, photos = encoder, encoder.photos
    else:
        trained = nk.train_encoder(
            features, photos=len(names), method=encoder, context=work.context
        )
    sketcher = Sketcher.learn(features, work.context) if rerank and reader.extractor else None
    return Model(reader, trained, sketcher, photos), sample


def batches(
    state: State, names: Sequence[str], sample: dict[str, Seen | str], changes: Changes, work: Work
) -> Iterator[dict[str, Coded]]:
    """Yield the photos that can be read, by name, and note each in ``changes``."""
    changes.skipped.update({name: why for name, why in sample.items() if isinstance(why, str)})
    names = [name for name in names if name not in changes.skipped]
    items = [sample.get(name) or os.path.join(state.root, name) for name in names]
    batch: dict[str, Coded] = {}
    with contextlib.closing(each(state.model, items, *work, "Indexing photos")) as outcomes:
        for name, outcome in zip(names, outcomes):
            if isinstance(outcome, str):
                changes.skipped[name] = outcome
                continue
            (changes.added if state.facts_of(name) is None else changes.changed).append(name)
            batch[name] = outcome
            if len(batch) == BATCH:
                yield batch
                batch = {}
    if batch:
        yield batch
