import pytest

from tests.cluster.api import control_plane
from tests.cluster.kubelet import kubelet


@pytest.fixture(scope="package")
def cluster():
    """A real API server, whose Pods stay pending."""
    with control_plane() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def node():
    """The kubelet stand-in, with a control plane of its own in `node.cluster`."""
    with control_plane() as cluster, kubelet(cluster) as node:
        yield node
