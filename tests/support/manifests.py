"""Small valid objects. Keywords that a function does not name go into `metadata`."""


def manifest(api_version, kind, name, body=None, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, **(body or {})}


def config_map(name, data=None, **metadata):
    return manifest("v1", "ConfigMap", name, {"data": {"key": "value"} if data is None else data}, **metadata)


def secret(name, string_data, **metadata):
    return manifest("v1", "Secret", name, {"stringData": string_data}, **metadata)


def namespace(name, **metadata):
    return manifest("v1", "Namespace", name, **metadata)


def service_account(name, **metadata):
    return manifest("v1", "ServiceAccount", name, **metadata)


def service(name, port=80, **metadata):
    return manifest("v1", "Service", name, {"spec": {"selector": {"app": name}, "ports": [{"port": port}]}}, **metadata)


def deployment(name, image="app:1", replicas=1, **metadata):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("apps/v1", "Deployment", name, {"spec": spec}, **metadata)
