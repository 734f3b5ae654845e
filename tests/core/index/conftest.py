import pytest

import nearkin as nk
from nearkin import registry
from nearkin.testing.neighbors import grouped

BUILDERS = {
    name: builder
    for name, builder in registry.current().entries("index_builders").items()
    if builder.objection(grouped("float32", "l2")[0]) is None
}


@pytest.fixture(params=BUILDERS)
def method(request):
    """The name of each installed builder that takes floats."""
    try:
        nk.build_index(grouped("float32", "l2")[0].vectors[:20], method=request.param)
    except nk.MissingExtraError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def exact(method):
    return BUILDERS[method].exact
