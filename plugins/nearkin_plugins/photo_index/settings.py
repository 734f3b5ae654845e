"""The checked arguments of a build. None stands for one that the caller left out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import nearkin as nk
from nearkin import dispatch
from nearkin.io.files import PathLike
from nearkin.kinds.encoders import plain_choice
from nearkin.options import convert
from nearkin_plugins.kernels.reduced import fixed_extractor
from nearkin_plugins.photo_index.changes import is_one_folder, names_in
from nearkin_plugins.photo_index.describing import Embed, Reader
from nearkin_plugins.photo_index.segments import State

_MAX_SIZE = 1024
_MAX_FEATURES = 1000
_SMALLEST_SIZE = 32


def at_least(value: Any, least: int, name: str) -> int:
    """Return a whole number that is not too small."""
    number: int = convert(value, int, name)
    if number < least:
        raise nk.InputError(f"{name} is {value}; wanted {least} or more")
    return number


def _as_encoder(vocabulary: nk.Encoder | PathLike) -> nk.Encoder:
    found = nk.load(vocabulary) if isinstance(vocabulary, str | os.PathLike) else vocabulary
    found = getattr(found, "encoder", found)
    if not isinstance(found, nk.Encoder):
        raise nk.InputError(f"vocabulary is {found!r:.60}; wanted an encoder or a photo index")
    return found


def _is_of(state: State, paths: Sequence[Path]) -> bool:
    """Return whether an index is of this one folder, or of all or some of this list."""
    if state.follows_root or is_one_folder(paths):
        is_root = os.path.realpath(paths[0]) == os.path.realpath(state.root)
        return state.follows_root and is_one_folder(paths) and is_root
    return {name for name, *_ in state} <= set(names_in(paths, state.root)[0])


@attrs.frozen(eq=False)
class Settings:
    """How to index."""

    extractor: nk.Choice
    encoder: nk.Choice | nk.Encoder
    embed: Embed | None
    max_size: int | None
    max_features: int | None
    rerank: bool | None

    @classmethod
    def of(
        cls,
        extractor: nk.Choice,
        encoder: nk.Choice,
        vocabulary: nk.Encoder | PathLike | None,
        embed: Embed | None,
        max_size: int | None,
        max_features: int | None,
        rerank: bool | None,
    ) -> "Settings":
        """Return the settings, having refused a wrong name or option before any work is done."""
        if embed is not None and (not callable(embed) or extractor != "auto"):
            raise nk.InputError("embed must be a function, and takes the place of extractor")
        if vocabulary is not None and encoder != "auto":
            raise nk.InputError("vocabulary is an encoder already; leave encoder out")
        name, keywords = dispatch.split("encoders", encoder, {})
        if embed is not None and name == "auto":
            encoder = {**keywords, "method": "mean"}
        dispatch.candidates("encoders", encoder)
        dispatch.candidates("extractors", extractor)
        return cls(
            extractor,
            encoder if vocabulary is None else _as_encoder(vocabulary),
            embed,
            None if max_size is None else at_least(max_size, _SMALLEST_SIZE, "max_size"),
            None if max_features is None else at_least(max_features, 1, "max_features"),
            convert(rerank, bool | None, "rerank"),
        )

    def _extractor(self, most: int) -> Mapping[str, Any] | None:
        if self.embed is not None:
            return None
        fixed = fixed_extractor(self.extractor, most)
        given = dispatch.split("extractors", self.extractor, {})[1]
        if fixed["method"] == "sift" and "upsample" not in given:
            del fixed["upsample"]  # The reader decides, photo by photo.
        return fixed

    def for_learning(self) -> tuple[Reader, nk.Choice | nk.Encoder, bool]:
        """Return the reader, the encoder, and whether to re-rank, with the defaults filled in."""
        most = self.max_features or _MAX_FEATURES
        reader = Reader(self._extractor(most), self.max_size or _MAX_SIZE, most, self.embed)
        return reader, self.encoder, self.rerank is not False

    def _is_encoder(self, encoder: nk.Encoder) -> bool:
        if isinstance(self.encoder, nk.Encoder):
            ours = self.encoder.arrays
            return self.encoder.facts == encoder.facts and all(
                array.tobytes() == ours[name].tobytes() for name, array in encoder.arrays.items()
            )
        methods = dispatch.candidates("encoders", self.encoder)
        return self.encoder == "auto" or any(plain_choice(m) == encoder.choice for m in methods)

    def require_same(self, state: State, paths: Sequence[Path], out: PathLike) -> None:
        """Raise an error unless an index is of these photos, and of the settings given."""
        model, reader = state.model, state.model.reader
        is_given = self.extractor != "auto" or self.embed is not None
        agrees = {
            "photos": _is_of(state, paths),
            "extractor": not is_given or self._extractor(reader.max_features) == reader.extractor,
            "encoder": self._is_encoder(model.encoder),
            "max_size": self.max_size in (None, reader.max_size),
            "max_features": self.max_features in (None, reader.max_features),
            "rerank": self.rerank in (None, model.sketcher is not None) or not reader.extractor,
        }
        if different := [name for name, same in agrees.items() if not same]:
            moved = "; if the photos have moved, update it with their new root" * (
                "photos" in different
            )
            raise nk.InputError(
                f"{os.fspath(out)} is an index of {state.root}, and differs in "
                f"{', '.join(different)}. To replace it, pass overwrite (--overwrite){moved}"
            )
