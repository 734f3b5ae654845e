"""The job of matching two photos: extract, match and verify, each by any installed method."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer ``match_images``, and each of its stages."""
    return [
        nk.Step("match_images", f"{__name__}.job:match_images", summary="Match two photos."),
        nk.Step(
            "extract_features", "nearkin:extract_features", summary="Find a photo's keypoints."
        ),
        nk.Step("match_descriptors", "nearkin:match_descriptors", summary="Pair up keypoints."),
        nk.Step("verify", "nearkin:verify", summary="Fit geometry to matched points."),
        nk.Step("draw_matches", "nearkin.drawing:draw_matches", summary="Draw matched points."),
    ]


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the job's result."""
    return [nk.Type("ImageMatch", f"{__name__}.job:ImageMatch", summary="Two matched photos.")]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin match`` and ``nearkin compare``."""
    return [
        nk.Command("match", f"{__name__}.command:match", summary="Match two photos."),
        nk.Command(
            "compare",
            f"{__name__}.compare:compare",
            summary="Compare extractors and matchers on your own pairs of photos.",
        ),
    ]
