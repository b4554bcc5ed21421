import pytest


@pytest.fixture(autouse=True)
def only_pillows_font(monkeypatch):
    monkeypatch.setattr("edge.train.synthesis.glyphs.SYSTEM_FOLDERS", ())
    monkeypatch.setattr("edge.train.loop.SYNTHETIC_VALIDATION", 8)
