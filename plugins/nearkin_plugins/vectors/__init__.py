"""The job of searching vectors, by any installed index: pipeline steps and ``nearkin index``."""

import nearkin as nk


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer what an index does, as functions that leave it unchanged."""
    steps = [
        ("search_index", "Find each query's k nearest vectors."),
        ("search_radius", "Find the vectors within a radius of each query."),
        ("tune_index", "Choose an index's search settings for a recall."),
        ("add_vectors", "Make a copy of an index with more vectors."),
        ("remove_vectors", "Make a copy of an index without some ids."),
    ]
    return [
        nk.Step(
            "read_vectors",
            "nearkin.io.vectors:read_vectors",
            summary="Map a .npy, .fvecs, .bvecs or .ivecs file.",
            cacheable=False,
        ),
        nk.Step("build_index", "nearkin:build_index", summary="Make vectors searchable."),
        *(nk.Step(name, f"{__name__}.steps:{name}", summary=summary) for name, summary in steps),
        nk.Step(
            "compare_indexes",
            f"{__name__}.compare:compare_indexes",
            summary="Measure the recall, speed and size of each index.",
            cacheable=False,
        ),
    ]


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer the result of a comparison."""
    run = f"{__name__}.compare:IndexComparison"
    return [nk.Type("IndexComparison", run, summary="Indexes measured on one set of vectors.")]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin index``."""
    commands = [
        ("build", "Index a file of vectors."),
        ("search", "Search a saved index."),
        ("info", "Describe a saved index or a file of vectors."),
        ("compare", "Plot recall against speed and memory, on your own vectors."),
    ]
    return [
        nk.Command(f"index {name}", f"{__name__}.commands:{name}", summary=summary)
        for name, summary in commands
    ]
