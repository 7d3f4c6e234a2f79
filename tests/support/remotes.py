"""Git repositories and files, served over HTTP and ssh on loopback."""

import base64
import contextlib
import getpass
import http.server
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from kustos.localcluster.process import Child, free_port
from tests.support.archives import write_files

GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments):
    environment = os.environ | GIT_ENVIRONMENT
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files):
    """Returns the commit's hash. The repository is made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main", "--template=")
    write_files(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "change")
    return git(folder, "rev-parse", "HEAD")


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        path, _, query = self.path.partition("?")
        server.requests.append(path)
        if path.startswith("/slow/"):
            server.release.wait()
        expected = "Basic " + base64.b64encode(b"user:hunter22").decode()
        if path.startswith("/private/") and self.headers.get("Authorization") != expected:
            self.reply(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        elif path in server.redirects:
            self.reply(302, b"", {"Location": server.redirects[path]})
        elif path.endswith(("/info/refs", "/git-upload-pack")):
            self.serve_git(path, query)
        elif (file := server.folder / path.lstrip("/")).is_file() and "/files/" in path:
            self.reply(200, file.read_bytes(), {"Content-Length": "9999"} if query == "cut" else {})
        else:
            self.reply(404, b"")

    do_POST = do_GET

    def serve_git(self, path, query):
        cgi = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        environment = os.environ | GIT_ENVIRONMENT | cgi
        output = subprocess.run(["git", "http-backend"], input=body, env=environment, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.pop("Status", "200")[:3]), content, headers)

    def reply(self, status, body, headers=None):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


@contextlib.contextmanager
def http_server(folder, tls=None):
    """Serves the repositories in a folder, and files under a `files/`. `tls` is an SSLContext, for HTTPS.

    `/private/` wants user:hunter22, and `/slow/` waits for `server.release`.
    """
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.folder, server.requests, server.redirects, server.release = folder, [], {}, threading.Event()
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.release.set()
        server.shutdown()
        server.server_close()


@contextlib.contextmanager
def ssh_server(folder):
    """Yields the user, and a GIT_SSH_COMMAND that takes the host `git.test` to a real sshd."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert sshd, "sshd is missing: install openssh-server"
    if os.geteuid() == 0:
        # The empty folder that a root sshd confines itself to: Debian's, and other builds'.
        for confinement in ("/run/sshd", "/var/empty"):
            Path(confinement).mkdir(exist_ok=True)
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = free_port()
    write_files(
        folder,
        {
            "sshd_config": f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/client.pub\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "AcceptEnv GIT_PROTOCOL\nKexAlgorithms curve25519-sha256\n",
            "known_hosts": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}",
            "ssh_config": f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/client\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n",
        },
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = Child("sshd", [sshd, "-D", "-e", "-f", folder / "sshd_config"], folder / "sshd.log")
    try:
        server.wait_until(listening)
        yield getpass.getuser(), f"ssh -F {folder}/ssh_config"
    finally:
        server.stop()
