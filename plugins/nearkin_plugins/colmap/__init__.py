"""A front end for COLMAP: from a folder of photos to a database that its mappers read.

``views`` extracts and finds the cameras, ``pairs`` picks, matches and verifies, and ``database``
writes. COLMAP ignores EXIF rotation, so from extraction on, points are in the pixels as stored.
"""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the job, and each of its stages."""
    steps = [
        ("views:read_view", "Extract a photo's features, for COLMAP.", True),
        ("views:find_cameras", "Give each view a camera, from EXIF or as given.", False),
        ("pairs:pick_pairs", "Choose the pairs of views to match.", True),
        ("pairs:match_pairs", "Match the keypoints of pairs of views.", True),
        ("pairs:verify_pairs", "Keep the matches that two views' geometry explains.", True),
        ("database:write_colmap", "Write views and their matches as a COLMAP database.", False),
        ("job:export_colmap", "Make a COLMAP database from a folder of photos.", False),
    ]
    return [
        nk.Step(run.partition(":")[2], f"{__name__}.{run}", summary=summary, cacheable=cacheable)
        for run, summary, cacheable in steps
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin colmap``."""
    summary = "Make a COLMAP database from a folder of photos."
    return [nk.Command("colmap", f"{__name__}.job:command", summary=summary, requires="pycolmap")]
