"""A vector index saved in shards, which the workers of a cluster memory-map and search."""

import nearkin as nk


@nk.hookimpl
def nearkin_types() -> list[nk.Type]:
    """Offer ``ShardedIndex``."""
    run = f"{__name__}.sharded:ShardedIndex"
    return [nk.Type("ShardedIndex", run, summary="A vector index in a folder of shards.")]


@nk.hookimpl
def nearkin_steps() -> list[nk.Step]:
    """Offer building and searching."""
    steps = [
        ("build_shards", "ShardedIndex.build", "Index vectors as a folder of shards."),
        ("search_shards", "search_shards", "Search a folder of shards."),
    ]
    return [
        nk.Step(name, f"{__name__}.sharded:{run}", summary=summary, cacheable=False)
        for name, run, summary in steps
    ]


@nk.hookimpl
def nearkin_commands() -> list[nk.Command]:
    """Offer ``nearkin shards``."""
    return [
        nk.Command(
            "shards build", f"{__name__}.commands:build", summary="Index vectors in shards."
        ),
        nk.Command("shards search", f"{__name__}.commands:search", summary="Search the shards."),
    ]
