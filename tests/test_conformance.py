import pytest

from nearkin import MissingExtraError, registry, testing

BUILT_IN = [
    (kind, name)
    for kind in registry.KINDS
    for name, method in registry.current().entries(kind).items()
    if registry.current().origin(method).built_in
]


def test_every_built_in_plugin_loads():
    assert [str(f) for f in registry.current().failures if f.origin.built_in] == []


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_built_in_method_passes_the_kit(kind, name):
    try:
        assert testing.failures(kind, name) == {}
    except MissingExtraError as error:
        pytest.skip(str(error))
