"""The objects and repositories of the workloads."""

import yaml

from kustos.api.names import API_VERSION

NAMESPACE = "bench"


def _object(api_version, kind, name, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def config_map(name, value="1"):
    return _object("v1", "ConfigMap", name, data={"version": value, "log-level": "info"})


def service_account(name):
    return _object("v1", "ServiceAccount", name)


def app(name, value="1"):
    """A ServiceAccount, a ConfigMap, a Service and a Deployment."""
    container = {
        "name": "app",
        "image": "registry.example/app:1.0.0",
        "envFrom": [{"configMapRef": {"name": name}}],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
    }
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"serviceAccountName": name, "containers": [container]}}
    ports = [{"name": "http", "port": 80, "targetPort": "http"}]
    return [
        service_account(name),
        config_map(name, value),
        _object("v1", "Service", name, spec={"selector": {"app": name}, "ports": ports}),
        _object("apps/v1", "Deployment", name, spec={"selector": {"matchLabels": {"app": name}}, "template": pod}),
    ]


def kustomization(name, source, path="./", labels=None, **spec):
    defaults = {"interval": "24h", "retryInterval": "1m", "timeout": "10m", "prune": True}
    reference = {"kind": "GitRepository", "name": source}
    spec = {"sourceRef": reference, "path": path, "targetNamespace": NAMESPACE, **defaults, **spec}
    obj = _object(API_VERSION, "Kustomization", name, spec=spec)
    obj["metadata"] |= {"namespace": NAMESPACE, **({"labels": labels} if labels else {})}
    return obj


def text(objects):
    return yaml.dump_all(objects, Dumper=yaml.CSafeDumper).encode()


def folder(path, **files):
    """A kustomization and its resource files."""
    names = {f"{name}.yaml": text(objects) for name, objects in files.items()}
    listing = text([{"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [*names]}])
    return {f"{path}/{name}": content for name, content in {**names, "kustomization.yaml": listing}.items()}
