import pytest

from tests.importers.importing import Imports


@pytest.fixture
def imports(tmp_path, api):
    return Imports(tmp_path, api)
