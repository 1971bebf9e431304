import pytest

from tests.compatibility import release


@pytest.fixture(scope="package")
def upgraded(tmp_path_factory):
    with release.deployment(release.unpack(tmp_path_factory.mktemp("upgraded"))) as deployment:
        yield deployment


@pytest.fixture
def server(upgraded):
    """Today's server, on the home that the release wrote. It starts again after a test that stopped it."""
    running = upgraded.process and upgraded.process.poll() is None
    return upgraded if running else upgraded.start()
