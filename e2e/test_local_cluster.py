"""The local cluster runs as root, on a developer's own machine."""

from harness.cluster import Cluster


def test_it_writes_nothing_into_the_home_folder(root_access, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with Cluster(nodes=0) as cluster:
        assert "default" in cluster.kubectl("get", "namespaces")
    assert list(tmp_path.iterdir()) == []
