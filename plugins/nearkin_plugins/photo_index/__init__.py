"""Photo search: index a folder, find a photo in it, and list its duplicates.

- ``describing`` turns a file into what is kept of it, here or on an executor's workers.
- ``segments`` holds the photos in immutable runs, and ``folder`` saves those.
- ``changes`` works out what an update must do, and ``building`` does it.
- ``search`` scores and re-ranks, on ``sketches``; ``duplicates`` groups, on ``copies``.
"""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the index and its results, and saved encoders."""
    types = [
        ("PhotoIndex", f"{__name__}.index:PhotoIndex", "Photos made searchable."),
        ("Hit", f"{__name__}.search:Hit", "A photo that a search found."),
        ("DuplicateGroup", f"{__name__}.duplicates:DuplicateGroup", "Photos that repeat one."),
        ("Encoder", "nearkin:Encoder", "A model that turns features into signatures."),
    ]
    return [nk.Type(name, run, summary=summary) for name, run, summary in types]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer the job, and the stages of encoding."""
    job = [
        ("index_photos", "PhotoIndex.build", "Index a folder of photos."),
        ("search_photos", "search_photos", "Find the photos that show what a query does."),
        ("find_duplicates", "find_duplicates", "Group an index's duplicate photos."),
    ]
    stages = [
        ("train_encoder", "Learn an encoder from photos' features."),
        ("encode_features", "Turn a photo's features into a signature."),
        ("score_signatures", "Score queries against signatures."),
    ]
    return [
        *(nk.Step(n, f"{__name__}.index:{run}", summary=s, cacheable=False) for n, run, s in job),
        *(nk.Step(name, f"nearkin.kinds.encoders:{name}", summary=s) for name, s in stages),
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin photos``."""
    commands = {
        "index": "Index a folder of photos.",
        "search": "Find the photos that show what a query does.",
        "update": "Take in what changed in the folder.",
        "add": "Add photos to an index.",
        "remove": "Take photos out of an index. No file is deleted.",
        "retrain": "Learn a new vocabulary, and index every photo again.",
        "duplicates": "List identical files, copies and similar shots. No file is deleted.",
    }
    return [
        nk.Command(f"photos {name}", f"{__name__}.commands:{name}", summary=summary)
        for name, summary in commands.items()
    ]
