"""Plants twenty mistakes, one at a time, and prints a table of which tools catch each.

python -m benchmarks.mistakes --flux PATH --kubeconform PATH

`flux build` runs with `--dry-run --strict-substitute` on each Kustomization, with the variables that the cluster would
hold. kubeconform runs with `-strict` on the entry folder and on all that `flux build` printed, with the schemas of
the API server and of every CRD. A tool has caught a mistake if it fails, having passed without it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from kustos.api.crd import kustomization_crd
from kustos.check.sandbox import control_plane
from kustos.localcluster.admin import Admin
from tests.support.archives import write_files
from tests.support.mistakes import CRD, ENTRY, FILES, MISTAKES
from tests.support.remotes import commit


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def closed(schema):
    """Converts an OpenAPI schema as kubeconform's own collection is: with no unknown fields, and nulls allowed."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "int-or-string" or str(schema.get("$ref")).endswith(".Quantity"):
        return {"type": ["string", "number"]}
    schema = {key: closed(value) for key, value in schema.items()}
    schema |= {"type": [schema["type"], "null"]} if isinstance(schema.get("type"), str) else {}
    return schema | {"additionalProperties": False} if "properties" in schema and "type" in schema else schema


def write_schemas(folder):
    """Writes the schemas that a real API server publishes, and those of the CRDs."""
    with control_plane() as plane, Admin(plane.server, plane.token, plane.ca_file) as admin:
        definitions = admin.request("GET", "/openapi/v2", headers={"Accept": "application/json"})["definitions"]
    definitions = {name: closed(each) for name, each in definitions.items() if "JSONSchemaProps" not in name}
    (folder / "all.json").write_text(json.dumps({"definitions": definitions}))
    for name, definition in definitions.items():
        for each in definition.get("x-kubernetes-group-version-kind", ()):
            reference = {"$ref": f"{(folder / 'all.json').as_uri()}#/definitions/{name}"}
            (folder / f"{each['kind'].lower()}-{each['version']}.json").write_text(json.dumps(reference))
    for crd in (yaml.safe_load(CRD), kustomization_crd()):
        schema = closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]) | {"additionalProperties": True}
        (folder / f"{crd['spec']['names']['kind'].lower()}-v1.json").write_text(json.dumps(schema))


def verdicts(root, schemas, args):
    """Returns whether kustos, kubeconform and `flux build` each fail on the work tree."""
    ours = run(sys.executable, "-m", "kustos", "check", root, "--path", ENTRY, "--base", "main")
    if ours.returncode > 1:
        raise SystemExit(ours.stderr)
    documents = [file.read_text() for file in sorted((root / ENTRY).iterdir())]
    builds = []
    for ks in (each for each in map(yaml.safe_load, documents) if each["kind"] == "Kustomization"):
        if "postBuild" in ks["spec"]:  # With no cluster, `flux build` knows only inline variables.
            ks["spec"]["postBuild"] = {"substitute": yaml.safe_load(FILES["cluster/settings.yaml"])["data"]}
        file = schemas / "ks.yaml"
        file.write_text(yaml.safe_dump(ks))
        name, namespace = ks["metadata"]["name"], ks["metadata"]["namespace"]
        flags = ("--path", ks["spec"]["path"], "--kustomization-file", file, "--dry-run", "--strict-substitute")
        no_cluster = os.environ | {"KUBECONFIG": os.devnull}
        builds.append(run(args.flux, "build", "kustomization", name, "-n", namespace, *flags, cwd=root, env=no_cluster))
    locations = ("-schema-location", str(schemas / "{{.ResourceKind}}-{{.ResourceAPIVersion}}.json"))
    stream = "\n---\n".join([*documents, *(each.stdout for each in builds)])
    conform = run(args.kubeconform, "-strict", "-skip", "CustomResourceDefinition", *locations, input=stream)
    if args.verbose:
        print(ours.stdout, conform.stdout, *(each.stderr for each in builds if each.returncode), file=sys.stderr)
    return ours.returncode == 1, conform.returncode != 0, any(each.returncode for each in builds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--flux", required=True)
    parser.add_argument("--kubeconform", required=True)
    parser.add_argument("--only", nargs="+", choices=MISTAKES, default=list(MISTAKES), metavar="MISTAKE")
    parser.add_argument("--verbose", action="store_true", help="show what each tool says")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, schemas = Path(scratch, "repository"), Path(scratch)
        commit(root, FILES)
        write_schemas(schemas)
        if any(clean := verdicts(root, schemas, args)):
            raise SystemExit(f"a tool fails with no mistake planted (kustos, kubeconform, flux): {clean}")
        print("| Mistake | `kustos check` | kubeconform | `flux build` |\n| --- | --- | --- | --- |")
        rows = []
        for mistake in map(MISTAKES.get, args.only):
            rows.append(verdicts(write_files(root, mistake.planted_in(FILES)), schemas, args))
            print(f"| {mistake.title} | {' | '.join('yes' if each else 'no' for each in rows[-1])} |", flush=True)
        print(f"| Caught, of {len(rows)} | {' | '.join(str(sum(column)) for column in zip(*rows, strict=True))} |")


if __name__ == "__main__":
    main()
