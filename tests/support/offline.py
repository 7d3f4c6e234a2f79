"""Small Flux repositories, and the commands that read one with no cluster."""

import json

from click.testing import CliRunner

from kustos.cli.main import group
from tests.support.archives import write_files
from tests.support.remotes import commit


def kustomization(name, path=None, source="flux-system", *, holders=(), **spec):
    if holders:
        spec["postBuild"] = {
            "substituteFrom": [dict(zip(("kind", "name"), each.split("/"), strict=True)) for each in holders]
        }
    defaults = {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": source}}
    return json.dumps(
        {
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": {"name": name, "namespace": "flux-system"},
            "spec": defaults | {"path": path or f"./{name}"} | spec,
        }
    )


def holder(kind, name, **data):
    metadata = {"name": name, "namespace": "flux-system"}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "stringData" if kind == "Secret" else "data": data}


def kustos(*arguments):
    return CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)


def flux_object(api_version, kind, name, **spec):
    metadata = {"name": name, "namespace": "flux-system"}
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})


def source(kind, name, **spec):
    return flux_object("source.toolkit.fluxcd.io/v1", kind, name, interval="1h", **spec)


def rendered(folder, files, *flags):
    """Runs `kustos render` from the folder `cluster`. The result's `objects` are by `Kind/name`."""
    result = kustos("render", write_files(folder, files), "--path", "cluster", "-o", "json", *flags)
    items = json.loads(result.stdout)["items"]
    result.objects = {f"{each['kind']}/{each['metadata']['name']}": each for each in items}
    return result


def diffed(folder, base, edits, *flags):
    """Commits `base`, makes the edits, of which None removes a file, and runs `kustos diff`."""
    commit(folder, base)
    for name in (name for name, text in edits.items() if text is None):
        (folder / name).unlink()
    write_files(folder, {name: text for name, text in edits.items() if text is not None})
    return kustos("diff", folder, "--path", "cluster", "--base", "HEAD", *flags)


def notes(result):
    """Returns the changes of a diff in JSON, as `action Kind/name`, each with its note."""
    changes = json.loads(result.stdout)["changes"]
    return {f"{each['action']} {each['kind']}/{each['name']}": each.get("note", "") for each in changes}
