from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the repository does not ship."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real scheduler and workers, as threads of this process."""
    from cellarbor.runtime.cluster_config import ClusterConfig
    from cellarbor.runtime.clusters import open_cluster

    folder = tmp_path_factory.mktemp("cluster")
    with open_cluster(ClusterConfig(), folder=folder, in_process=True) as cluster:
        yield cluster


@pytest.fixture
def context(cluster, tmp_path):
    """A fresh work folder on the shared workers."""
    from cellarbor.runtime.context import Context
    from cellarbor.store.work_folder import WorkFolder

    work = WorkFolder(tmp_path / "work")
    with work.claimed():
        yield Context(cluster, work)
