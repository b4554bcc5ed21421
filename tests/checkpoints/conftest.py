import pytest

from tests.tiny import tiny_pipeline


@pytest.fixture
def srcnn():
    """An SRCNN's weights under its authors' names, which ours keeps."""
    return dict(tiny_pipeline("srcnn").sr.state_dict())
