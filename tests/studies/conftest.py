import pytest
from distributed import LocalCluster

from sb3_ou_explore.studies import plots


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than a tiny study."""
    monkeypatch.setattr(plots, "write_plots", lambda results: None)
