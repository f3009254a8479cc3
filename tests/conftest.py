import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing a report takes longer than a tiny study. ``monkeypatch.undo()`` brings it back."""
    monkeypatch.setattr("sb3_ou_explore.studies.report.plots.write_plots", lambda results: None)
    monkeypatch.setattr("sb3_ou_explore.studies.run.runner.Runner.film", lambda *_: None)
