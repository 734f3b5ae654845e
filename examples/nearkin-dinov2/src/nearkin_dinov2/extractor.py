"""The network gives one vector for each 14-pixel patch; keypoints say where to read them."""

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn import functional

import nearkin as nk
from nearkin.io.images import to_bytes, without_alpha
from nearkin_dinov2 import DinoV2

PATCH = 14
DIMENSION = 384
# The channel statistics of ImageNet, which the network was trained to expect.
MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
DEVIATION = torch.tensor([0.229, 0.224, 0.225])[:, None, None]

network: torch.nn.Module


def load_weights() -> None:
    """Fetch the model from the Hugging Face hub or its cache. nearkin calls this once a process."""
    global network
    network = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()


def _strongest_in_each_patch(keypoints: nk.Features, patch_size: float) -> nk.Features:
    """Keypoints within one patch would get near-equal descriptors, and fail the ratio test."""
    ranked = keypoints.take(np.argsort(-keypoints.scores, kind="stable"))
    return ranked.take(np.unique(ranked.points // patch_size, axis=0, return_index=True)[1])


def _patch_vectors(image: NDArray, scale: float) -> torch.Tensor:
    pixels = torch.tensor(np.atleast_3d(to_bytes(without_alpha(image)))).permute(2, 0, 1) / 255
    rows, columns = (max(1, round(side * scale / PATCH)) for side in image.shape[:2])
    size = rows * PATCH, columns * PATCH
    resized = functional.interpolate(pixels[None], size, mode="bilinear", antialias=True)
    tokens = network(pixel_values=(resized - MEAN) / DEVIATION).last_hidden_state[:, 1:]
    return tokens.transpose(1, 2).reshape(1, DIMENSION, rows, columns)


def extract(problem: nk.ExtractionProblem, options: DinoV2, context: nk.Context) -> nk.Features:
    """Describe the strongest SIFT keypoint of each patch."""
    keypoints = nk.extract_features(
        problem.image, mask=problem.mask, method="sift", context=context
    )
    if not len(keypoints):
        return keypoints.replace(descriptors=np.empty((0, DIMENSION), np.float32))
    scale = min(1.0, options.size / max(problem.image_size))
    keypoints = _strongest_in_each_patch(keypoints, PATCH / scale)
    places = torch.tensor((keypoints.points + 0.5) / problem.image_size * 2 - 1).float()
    earlier = torch.get_num_threads()
    torch.set_num_threads(context.threads)
    try:
        with torch.inference_mode():
            vectors = _patch_vectors(problem.image, scale)
            read = functional.grid_sample(
                vectors, places[None, None], padding_mode="border", align_corners=False
            )
            descriptors = functional.normalize(read[0, :, 0].T).contiguous().numpy()
    finally:
        torch.set_num_threads(earlier)
    return keypoints.replace(descriptors=descriptors)
