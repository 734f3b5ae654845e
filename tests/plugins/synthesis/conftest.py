import pytest

from nearkin.io.images import as_image


@pytest.fixture(scope="session")
def cat(photos):
    """A small RGB photo, 100 x 151."""
    return as_image(photos / "chelsea.png")[::3, ::3].copy()
