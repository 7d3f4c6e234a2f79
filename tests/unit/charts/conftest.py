import pytest


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """No test sees the user's cache of charts or the user's logins."""
    home = tmp_path_factory.mktemp("home")
    for name in ("XDG_CACHE_HOME", "HELM_CONFIG_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(home))
    return home
