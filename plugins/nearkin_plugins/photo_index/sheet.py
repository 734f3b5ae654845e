"""A page of thumbnails. It holds its pictures, runs no script, and shows any name as text."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.files import PathLike, replacing
from nearkin_plugins.kernels.reduced import read_reduced

_SIDE = 240
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 14px system-ui, sans-serif }
h1 { font-size: 20px } h2 { font-size: 15px; margin: 18px 0 8px }
section { display: flex; flex-wrap: wrap; gap: 12px }
figure { margin: 0; width: 240px; overflow-wrap: anywhere }
img { display: block; width: 240px; height: 180px; object-fit: scale-down; background: #8882 }
small { display: block; opacity: 0.7 }
</style>
"""


class Card(NamedTuple):
    """A photo's file or pixels, two lines about it, and any points to mark on it."""

    image: Path | Array
    name: str
    note: str
    points: Array | None = None


def check_suffix(path: PathLike) -> None:
    """Raise an error unless the path is a page's, so that a slip never replaces a photo."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise nk.InputError(f"cannot write a sheet to {path}; wanted a name that ends in .html")


def _picture(card: Card, context: nk.Context) -> str:
    try:
        photo = read_reduced(card.image, _SIDE, context)
    except (nk.InputError, OSError):
        return '<img alt="The file is missing or cannot be read.">'
    picture, data = Image.fromarray(photo.pixels).convert("RGB"), io.BytesIO()
    if card.points is not None:
        pen = ImageDraw.Draw(picture)
        spread = card.points[:: len(card.points) // 100 + 1]
        for point in ((spread + 0.5) / photo.size * picture.size).tolist():
            pen.circle(point, 1.5, "yellow")
    picture.save(data, "JPEG", quality=85)
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}">'


def _figure(card: Card, context: nk.Context) -> str:
    name = f"<bdi>{html.escape(card.name)}</bdi>"
    if isinstance(card.image, Path):
        name = f'<a href="{html.escape(card.image.as_uri())}">{name}</a>'
    caption = f"<figcaption>{name}<small>{html.escape(card.note)}</small></figcaption>"
    return f"<figure>{_picture(card, context)}{caption}</figure>\n"


def write(
    path: PathLike,
    title: str,
    rows: Sequence[tuple[str, Sequence[Card]]],
    context: nk.Context | None = None,
) -> None:
    """Write a page with a row of cards under each heading."""
    check_suffix(path)
    shared = nk.Context.of(context)
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as page,
    ):
        page.write(f"{_HEAD}<title>{html.escape(title)}</title>\n<h1>{html.escape(title)}</h1>\n")
        for heading, cards in rows:
            figures = "".join(shared.map(lambda card: _figure(card, shared), cards))
            page.write(f"<h2>{html.escape(heading)}</h2>\n<section>\n{figures}</section>\n")
