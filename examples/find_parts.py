"""Finds a motorcycle by its parts, and draws them beside an ROC curve.

    python examples/find_parts.py parts.jpg [--scenes 50] [--backgrounds FOLDER]

The scenes are composed. Each is a real photo with the parts pasted in: either as a motorcycle,
turned and resized as a whole, or scattered. Either way each part is jittered, turned and relit.
It needs `pip install "nearkin[demo,plot]"`.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage
from PIL import Image, ImageOps

import nearkin as nk

PHOTOS = Path(skimage.data_dir)
BACKGROUNDS = ["coffee.png", "chelsea.png", "rocket.jpg", "brick.png", "grass.png", "coins.png"]
SCENE_SIZE = (640, 480)
# In the left view of scikit-image's motorcycle, at half size.
BOXES = {
    "rear wheel": (58, 112, 128, 190),
    "seat": (78, 68, 158, 102),
    "tank": (168, 74, 238, 116),
    "engine": (150, 128, 220, 184),
    "lamp": (242, 52, 290, 100),
    "front wheel": (256, 142, 340, 222),
}


def motorcycle():
    return Image.open(PHOTOS / "motorcycle_left.png").convert("RGB").reduce(2)


def _relit(part, rng):
    """Change the gain and gamma, shade from one side, and add noise."""
    shades = np.asarray(part) / 255
    y, x = np.indices(shades.shape[:2]) / max(shades.shape[:2]) - 0.5
    light = rng.uniform(0.6, 1.3) * (1 + rng.uniform(-0.4, 0.4) * x + rng.uniform(-0.4, 0.4) * y)
    shades = shades ** rng.uniform(0.7, 1.4) * light[..., None] + rng.normal(0, 0.02, shades.shape)
    return Image.fromarray((255 * shades.clip(0, 1)).astype(np.uint8))


def compose(photo, boxes, background, whole, rng):
    """Return a scene, and the (x, y) of each part's centre in it."""
    scene = ImageOps.fit(background.convert("RGB"), SCENE_SIZE)
    corners = np.array(list(boxes.values()), float).view(complex)
    places = corners.mean(axis=1) - corners.mean()
    scale, angle = rng.uniform(0.8, 1.25), rng.uniform(-40, 40)
    middle = complex(*SCENE_SIZE) / 2 + complex(*rng.uniform(-50, 50, 2))
    centres = []
    for box, place in zip(boxes.values(), places):
        part = _relit(photo.crop(box), rng).convert("RGBA")
        centre = middle + scale * np.exp(1j * np.radians(angle)) * place
        centre += complex(*rng.normal(0, 0.08 * np.sqrt(part.width * part.height), 2))
        if not whole:
            centre = complex(*rng.uniform(60, np.subtract(SCENE_SIZE, 60)))
        part = ImageOps.scale(part, scale * rng.uniform(0.95, 1.05))
        part = part.rotate(-angle - rng.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)
        left, top = round(centre.real - part.width / 2), round(centre.imag - part.height / 2)
        scene.paste(part, (left, top), part)
        centres.append((left + (part.width - 1) / 2, top + (part.height - 1) / 2))
    return scene, np.array(centres)


def trial(photo, boxes, backgrounds, count):
    """Yield (whole, true centres, detection) for `count` scenes of each sort, in turn."""
    model, rng = nk.PartModel(photo, boxes), np.random.default_rng(0)
    for number in range(2 * count):
        whole = number % 2 == 0
        with Image.open(backgrounds[number % len(backgrounds)]) as background:
            scene, centres = compose(photo, boxes, background, whole, rng)
        yield whole, centres, model.find(scene)


def roc(whole, scattered):
    """Return the rates of false and of true alarms as the threshold falls, and the area."""
    thresholds = np.append(np.inf, np.unique([*whole, *scattered])[::-1])[:, None]
    false, true = (np.mean(np.array(s) >= thresholds, axis=1) for s in (scattered, whole))
    return false, true, np.trapezoid(true, false)


def main(arguments=None):
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenes", type=int, default=50, help="how many of each sort")
    parser.add_argument("--backgrounds", type=Path, help="a folder of photos")
    given = parser.parse_args(arguments)
    backgrounds = [PHOTOS / name for name in BACKGROUNDS for _ in range(2)]
    if given.backgrounds:
        backgrounds = nk.list_photos(given.backgrounds)
    found = [result for *_, result in trial(motorcycle(), BOXES, backgrounds, given.scenes)]
    false, true, area = roc(*([result.score for result in found[at::2]] for at in (0, 1)))

    figure = Figure((12, 3.5), layout="constrained")
    *panels, curve = figure.subplots(1, 3, width_ratios=(4, 4, 3))
    for panel, result, title in zip(panels, found, ("A motorcycle", "Its parts, scattered")):
        panel.imshow(result.draw())
        panel.set(title=title, xticks=[], yticks=[])
    curve.plot(false, true)
    curve.set(title=f"Composed scenes: area {area:.3f}", xlabel="false alarms", ylabel="found")
    figure.savefig(given.out)
    print(f"area under the ROC curve, on composed scenes: {area:.3f}")


if __name__ == "__main__":
    main()
