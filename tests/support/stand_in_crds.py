"""CRDs that accept any content, for the custom kinds of a real repository whose operators are not installed."""

import contextlib
from collections import defaultdict

from kustos.api.names import GROUP
from kustos.localcluster.crds import install_crds, schemaless_crd
from kustos.yamlio import YamlError, load_all

# These are read by kustomize, and never applied.
BUILD_GROUPS = ("kustomize.config.k8s.io",)
# A patch for a root Kustomization. No operator runs, so none of its children would ever become healthy.
NO_WAITS = {
    "target": {"group": GROUP, "kind": "Kustomization"},
    "patch": f"{{apiVersion: {GROUP}/v1, kind: Kustomization, metadata: {{name: _}},"
    " spec: {wait: false, healthChecks: null, healthCheckExprs: null}}",
}


def documents_in(folder):
    """Yields each YAML document that has a kind, under a folder. A file that is not valid YAML is passed over."""
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".yaml", ".yml") and path.is_file():
            with contextlib.suppress(YamlError):
                for document in load_all(path.read_bytes(), str(path)):
                    if isinstance(document, dict) and {"apiVersion", "kind"} <= document.keys():
                        yield document


def stand_in_crds(documents, cluster_scoped=()):
    """Returns a CRD for each custom kind that the documents use and do not define, with every version in use.

    A manifest does not tell its kind's scope. Kinds named `Cluster...` or `...Class` are taken to have no namespace,
    and so are those in `cluster_scoped`.
    """
    versions, defined = defaultdict(set), set()
    for document in documents:
        group, _, version = str(document["apiVersion"]).rpartition("/")
        if "." in group and group not in BUILD_GROUPS:
            versions[group, document["kind"]].add(version)
        if document["kind"] == "CustomResourceDefinition" and "names" in document.get("spec", ()):
            defined.add((document["spec"].get("group"), document["spec"]["names"].get("kind")))
    crds = []
    for group, kind in sorted(versions.keys() - defined):
        is_global = kind in cluster_scoped or kind.startswith("Cluster") or kind.endswith("Class")
        plural = f"{kind.lower()}es" if kind.endswith("s") else ""
        crd = schemaless_crd(kind, group, plural, "Cluster" if is_global else "Namespaced")
        (template,) = crd["spec"]["versions"]
        crd["spec"]["versions"] = [
            template | {"name": name, "storage": not index} for index, name in enumerate(sorted(versions[group, kind]))
        ]
        # The server asks for this in the groups under k8s.io.
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
        crds.append(crd)
    return crds


def install_stand_ins(api, folder, cluster_scoped=()):
    """Installs stand-ins for the kinds under a folder that the server lacks, and returns them.

    No CRD can add a kind to one of the server's own API groups, so such a kind stays unknown.
    """
    services = api.list("APIService", labelSelector="kube-aggregator.kubernetes.io/automanaged=onstart")
    built_in = {each["spec"].get("group") for each in services}
    crds = [
        crd
        for crd in stand_in_crds(documents_in(folder), cluster_scoped)
        if crd["spec"]["group"] not in built_in and not api.serves("{names[kind]}.{group}".format_map(crd["spec"]))
    ]
    install_crds(api, crds)
    return crds
