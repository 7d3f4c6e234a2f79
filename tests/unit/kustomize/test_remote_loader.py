import threading

import pytest

from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.loader import NetworkLoader
from kustos.kustomize.remote.urls import is_remote, parse_git_url
from kustos.tree import TreeError
from tests.support.archives import write_files
from tests.support.remotes import GIT_ENVIRONMENT, commit, git, http_server
from tests.support.waiting import eventually


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name, value in GIT_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with http_server(tmp_path) as server:
        yield server


@pytest.fixture
def loader():
    with NetworkLoader() as loader:
        yield loader


@pytest.mark.parametrize(
    ("url", "repository", "folder", "ref"),
    [
        ("https://host.test/org/repo", "https://host.test/org/repo", "", "HEAD"),
        ("https://host.test/org/repo/a/b?ref=v1&version=v2", "https://host.test/org/repo", "a/b", "v1"),
        ("https://host.test/a/b/repo//c?version=x/y", "https://host.test/a/b/repo", "c", "x/y"),
        ("git::HTTPS://host.test:8443/a/b/repo.git/c", "https://host.test:8443/a/b/repo.git", "c", "HEAD"),
        ("https://me@host.test/org/project/_git/repo/c", "https://me@host.test/org/project/_git/repo", "c", "HEAD"),
        ("github.com/org/repo/c?ref=main", "https://github.com/org/repo", "c", "main"),
        ("ssh://git@github.com/org/repo//c", "git@github.com:org/repo", "c", "HEAD"),
        ("git@host.test:org/repo.git//c", "git@host.test:org/repo.git", "c", "HEAD"),
        ("ssh://git@host.test:22/org/repo/c", "ssh://git@host.test:22/org/repo", "c", "HEAD"),
    ],
)
def test_url_forms(url, repository, folder, ref):
    parsed = parse_git_url(url)
    assert is_remote(url)
    assert (parsed.repository, parsed.folder, parsed.ref) == (repository, folder, ref)


@pytest.mark.parametrize("path", ["../base", "./github.com/a/b", "host.test/a/b", "v@2.yaml", "/a/b", "", "a.git/b"])
def test_local_paths(path):
    assert not is_remote(path)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("file:///repository//a", "file:// URLs are not allowed"),
        ("git::FILE:///repository", "file:// URLs are not allowed"),
        ("https://host.test/org/repo?ref=--help", "may not begin with '-'"),
        ("ssh://-V/org/repo", "may not begin with '-'"),
        ("git@-V:org/repo", "may not begin with '-'"),
        ("git@host.test:-h/repo", "may not begin with '-'"),
        ("https://host.test/org/repo//a/../..", "leaves the repository"),
        ("https://host.test/org/repo?ref=a%00", "control characters"),
        ("https://host.test/alone", "not a Git URL"),
    ],
)
def test_refused_urls(url, problem):
    with pytest.raises(RemoteError, match=problem):
        parse_git_url(url)


@pytest.mark.programs
def test_a_repository_is_fetched_once_and_removed_afterwards(server, loader, tmp_path):
    commit(tmp_path / "org/repo", {"a/f": "1", "b/f": "2"})
    tree, folder = loader.repository(f"{server.url}/org/repo//a")
    requests = len(server.requests)
    assert tree.read(f"{folder}/f") == b"1"
    assert loader.repository(f"{server.url}/org/repo/b") == (tree, "b")
    assert len(server.requests) == requests
    assert tree.kind(".git/config") is None
    loader.close()
    assert not tree.root.exists()


@pytest.mark.programs
def test_a_repository_cannot_lead_to_local_files(server, loader, tmp_path):
    local = commit(tmp_path / "local", {"secret": "s"})
    repository = tmp_path / "org/repo"
    repository.mkdir(parents=True)
    (repository / "link").symlink_to(tmp_path / "local")
    commit(repository, {".gitmodules": f'[submodule "m"]\npath = m\nurl = file://{tmp_path}/local\n'})
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{local},m")
    git(repository, "commit", "-qm", "submodule")
    with pytest.raises(RemoteError, match="transport 'file' not allowed"):
        loader.repository(f"{server.url}/org/repo")
    tree, _ = loader.repository(f"{server.url}/org/repo?submodules=false")
    with pytest.raises(TreeError, match="outside the root"):
        tree.read("link/secret")
    server.redirects["/files/a"] = f"file://{tmp_path}/local/secret"
    with pytest.raises(RemoteError, match="302"):
        loader.file(f"{server.url}/files/a")


@pytest.mark.programs
def test_private_repositories_use_the_credentials_of_git(server, loader, tmp_path, monkeypatch):
    commit(tmp_path / "private/repo", {"f": "1"})
    with pytest.raises(RemoteError, match="terminal prompts disabled"):
        loader.repository(f"{server.url}/private/repo")
    write_files(
        tmp_path,
        {
            "credentials": server.url.replace("//", "//user:hunter22@") + "\n",
            "config": f"[credential]\nhelper = store --file={tmp_path}/credentials\n",
        },
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert loader.repository(f"{server.url}/private/repo")[0].read("f") == b"1"


def test_a_password_in_a_url_is_used_and_never_shown(server, loader, tmp_path):
    write_files(tmp_path, {"private/files/a": "a"})
    url = server.url.replace("//", "//user:hunter22@")
    assert loader.file(f"{url}/private/files/a") == b"a"
    for fetch in (loader.file, loader.repository):
        with pytest.raises(RemoteError, match="/private/absent") as failure:
            fetch(f"{url}/private/absent")
        assert "hunter22" not in str(failure.value)


def test_a_cut_file_is_not_taken_for_a_short_one(server, loader, tmp_path):
    write_files(tmp_path, {"files/a": "a"})
    with pytest.raises(RemoteError, match="early"):
        loader.file(f"{server.url}/files/a?cut")


@pytest.mark.programs
def test_slow_servers_time_out(server):
    with NetworkLoader(timeout=0.2) as loader:
        with pytest.raises(RemoteError, match="timed out"):
            loader.file(f"{server.url}/slow/files/a")
        with pytest.raises(RemoteError, match=r"timed out after 0\.3s"):
            loader.repository(f"{server.url}/slow/repo?timeout=300ms")


@pytest.mark.programs
def test_closing_ends_a_fetch(server, loader):
    closer = threading.Thread(target=lambda: (eventually(lambda: server.requests), loader.close()))
    closer.start()
    with pytest.raises(RemoteError):
        loader.repository(f"{server.url}/slow/repo?timeout=1h")
    closer.join()
