import pytest
from distributed import LocalCluster


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster
