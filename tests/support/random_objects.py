"""Random Kubernetes objects as YAML text. A string in them is a scalar's spelling, quotes and all."""

from textwrap import indent

NAMES = ("web", "db", "cache", "default")
NAMESPACES = ("one", "two", "default")
SPELLINGS = (
    *("a", "b", "'c'", '"d"', "x y", "a:b", "1", "'1'", '"2"', "0777", "0x1F", "1e3", "1.50", "1000000", "12345678"),
    *(
        "true",
        "'true'",
        "yes",
        "'no'",
        "On",
        "null",
        "~",
        "",
        "''",
        "2024-01-02",
        "2024-01-02T03:04:05.10Z",
        "",
        "$(WHO)",
        "a-$(WHO)-$$",
        "${X}",
    ),
)
IMAGES = ("nginx", "nginx:1.2", "reg.io:5000/team/app:v1", "reg.io/app@sha256:abc", "'app:1@sha256:abc'", "regXio/app")
RBAC = "rbac.authorization.k8s.io"


class Text(str):
    """Written as a literal block."""


class Flow(dict):
    """Written between braces."""


def in_braces(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {in_braces(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(in_braces, value)) + "]" if isinstance(value, list) else value


def to_yaml(value):
    if isinstance(value, Text):
        return "|\n" + indent(value, "  ")
    if not isinstance(value, (dict, list)) or not value:
        return f"{value}\n"
    if isinstance(value, Flow):
        return in_braces(value) + "\n"
    lines = []
    for key, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        text = to_yaml(item)
        if isinstance(item, Flow) or not (item and isinstance(item, (dict, list))):
            lines.append(f"{'-' if key is None else key + ':'} {text}")
        else:
            lines.append("-" + indent(text, "  ")[1:] if key is None else f"{key}:\n{indent(text, '  ')}")
    return "".join(lines)


class Objects:
    def __init__(self, random):
        self.random = random
        self.pick = random.choice

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, make, most=3):
        return [make() for _ in range(self.random.randint(1, most))]

    def maybe(self, probability=0.5, **fields):
        return {name: value for name, value in fields.items() if self.chance(probability)}

    def name(self):
        return self.pick(NAMES)

    def scalars(self):
        pairs = {key: self.pick(SPELLINGS) for key in self.random.sample(("app", "tier", "x.io/y", "k1", "k10"), 2)}
        return Flow(pairs) if self.chance(0.3) and "${X}" not in pairs.values() else pairs

    def port(self, key):
        protocol = self.maybe(0.6, protocol=self.pick(("TCP", "TCP", "UDP")))
        return {key: self.pick(("80", "53", "443"))} | protocol | self.maybe(name=self.name())

    def variable(self):
        source = {self.pick(("configMapKeyRef", "secretKeyRef")): {"name": self.name(), "key": "k"}}
        value = {"value": self.pick(SPELLINGS)} if self.chance(0.7) else {"valueFrom": source}
        return ({} if self.chance(0.02) else {"name": self.pick("ABCD")}) | value

    def container(self):
        return {"name": self.name(), "image": self.pick(IMAGES)} | self.maybe(
            env=self.some(self.variable),
            ports=self.some(lambda: self.port("containerPort")),
            args=self.some(lambda: self.pick(("--a", "--who=$(WHO)", "$(COUNT)", "'1'"))),
            envFrom=[{"configMapRef": {"name": self.name()}}],
            resources=self.pick(({}, "", "null", {"limits": {"cpu": self.pick(SPELLINGS)}})),
        )

    def pod(self):
        volume = self.pick(({"configMap": {"name": self.name()}}, {"secret": {"secretName": self.name()}}))
        spread = {"topologyKey": "zone", "labelSelector": {"matchLabels": self.scalars()}}
        return {"containers": self.some(self.container, 2)} | self.maybe(
            0.35,
            initContainers=self.pick(("null", self.some(self.container, 1))),
            serviceAccountName=self.name(),
            volumes=self.pick(("", [{"name": self.name()} | volume])),
            tolerations=self.pick(([], self.some(self.scalars))),
            topologySpreadConstraints=[spread | self.maybe(whenUnsatisfiable="DoNotSchedule")],
        )

    def workload(self):
        metadata = self.maybe(labels=self.scalars(), annotations=self.scalars())
        more = self.maybe(replicas=self.pick(("1", "'2'")), selector={"matchLabels": self.scalars()})
        return {"spec": {"template": {"metadata": metadata, "spec": self.pod()}} | more}

    def binding(self):
        def subject():
            kind = self.pick(("ServiceAccount", "ServiceAccount", "User"))
            return {"kind": kind, "name": self.name()} | self.maybe(0.7, namespace=self.pick(NAMESPACES))

        role = {"kind": self.pick(("Role", "ClusterRole")), "name": self.name()} | self.maybe(0.8, apiGroup=RBAC)
        return {"roleRef": role, "subjects": self.some(subject)}

    def custom(self):
        embedded = {"apiVersion": "v1", "kind": "Pod", "spec": self.pod()}
        parts = self.some(lambda: {"name": self.name()} | self.scalars())
        return {"spec": {"ref": {"name": self.name()}, "parts": parts} | self.scalars() | self.maybe(0.3, pod=embedded)}

    def bodies(self):
        def rules():
            return {"rules": [{"resourceNames": self.some(self.name)}]}

        def hook():
            service = {"name": self.name()} | self.maybe(namespace=self.pick(NAMESPACES))
            return {"name": self.name(), "clientConfig": {"service": service}}

        return {
            ("apps/v1", "Deployment"): self.workload,
            ("apps/v1", "StatefulSet"): self.workload,
            ("batch/v1", "CronJob"): lambda: {"spec": {"jobTemplate": self.workload()}},
            ("v1", "Pod"): lambda: {"spec": self.pod()},
            ("v1", "Service"): lambda: {"spec": {"ports": self.some(lambda: self.port("port"))}},
            ("v1", "ConfigMap"): lambda: {"data": self.scalars()},
            ("v1", "Secret"): lambda: {"stringData": self.scalars()},
            ("v1", "ServiceAccount"): lambda: self.maybe(imagePullSecrets=[{"name": self.name()}]),
            ("v1", "Namespace"): dict,
            (f"{RBAC}/v1", "Role"): rules,
            (f"{RBAC}/v1", "ClusterRole"): rules,
            (f"{RBAC}/v1", "RoleBinding"): self.binding,
            (f"{RBAC}/v1", "ClusterRoleBinding"): self.binding,
            ("autoscaling/v2", "HorizontalPodAutoscaler"): lambda: {"spec": {"scaleTargetRef": {"name": self.name()}}},
            ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"): lambda: {
                "webhooks": self.some(hook)
            },
            ("example.com/v1", "Widget"): self.custom,
        }

    def make(self, api_version, kind, name, namespace):
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        metadata |= self.maybe(0.4, labels=self.scalars(), annotations=self.scalars())
        metadata |= self.maybe(0.1, finalizers=self.some(self.name), creationTimestamp="null")
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | self.bodies()[api_version, kind]()

    def as_patch(self, value, depth=0):
        """Thin an object out, and add nulls and directives."""
        if isinstance(value, list):
            directive = [{"$patch": self.pick(("replace", "merge", "delete"))}] if self.chance(0.06) else []
            return [self.as_patch(item, depth + 1) for item in value] + directive
        if not isinstance(value, dict):
            return value
        patch = {}
        for key, item in value.items():
            if key in ("apiVersion", "kind", "name", "namespace", "port", "containerPort", "topologyKey"):
                patch[key] = item
            elif key in ("metadata", "spec", "template") or self.chance(0.7):
                patch[key] = "null" if depth and self.chance(0.06) else self.as_patch(item, depth + 1)
        if self.chance(0.04):
            patch["$patch"] = self.pick(("delete", "replace", "merge"))
        return patch
