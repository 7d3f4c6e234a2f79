"""A small Flux repository that applies cleanly, and twenty ordinary mistakes to plant in it."""

from typing import NamedTuple

ENTRY = "cluster"


def kustomization(name, extra="", namespace="flux-system"):
    return f"""\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: {name}
  namespace: {namespace}
spec:
  interval: 10m
  path: ./{name}
  prune: true
  sourceRef: {{kind: GitRepository, name: flux-system, namespace: flux-system}}
{extra}"""


def deployment(name):
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: web
  labels:
    team: shop
spec:
  replicas: 2
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}, tier: front}}
    spec:
      containers:
      - name: app
        image: example.com/{name}:1.4
        imagePullPolicy: Always
        resources:
          requests: {{memory: 64Mi}}
          limits: {{memory: 128Mi}}
"""


def config_map(name, namespace="web", data="level: info"):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: {namespace}\ndata:\n  {data}\n"


def backup(name):
    metadata = f"metadata:\n  name: {name}\n  namespace: web\n"
    return f"apiVersion: example.com/v1\nkind: Backup\n{metadata}spec:\n  keepAtLeast: 2\n  keepAtMost: 7\n"


NAMESPACES = """\
apiVersion: v1
kind: Namespace
metadata:
  name: web
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: Namespace
metadata:
  name: team
"""

CRD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Backup, plural: backups}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations:
            - {rule: self.keepAtLeast <= self.keepAtMost, message: keepAtLeast exceeds keepAtMost}
            properties:
              keepAtLeast: {type: integer, default: 1}
              keepAtMost: {type: integer, default: 30}
"""

POLICY = """\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: no-latest
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  validations:
  - expression: object.spec.template.spec.containers.all(c, !c.image.endsWith(':latest'))
    message: pin the image
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: no-latest
spec: {policyName: no-latest, validationActions: [Deny]}
"""

TENANT = """\
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: team}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
- {kind: ServiceAccount, name: deployer}
"""

BUDGET = """\
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop, namespace: web}
spec: {maxUnavailable: 1}
"""

AFTER_INFRA = "  dependsOn:\n  - name: infra\n"
SETTINGS = "  postBuild:\n    substituteFrom:\n    - {kind: ConfigMap, name: settings}\n"
_DEPLOYMENTS = ("cart", "catalog", "checkout", "mail", "orders", "search", "shop")

FILES = {
    "cluster/infra.yaml": kustomization("infra"),
    "cluster/apps.yaml": kustomization("apps", AFTER_INFRA),
    "cluster/team.yaml": kustomization("team", "  serviceAccountName: deployer\n", "team"),
    "cluster/tools.yaml": kustomization("tools", AFTER_INFRA),
    "cluster/site.yaml": kustomization("site", SETTINGS),
    "cluster/jobs.yaml": kustomization("jobs", AFTER_INFRA),
    "cluster/reports.yaml": kustomization("reports", "  dependsOn:\n  - name: jobs\n"),
    "cluster/settings.yaml": config_map("settings", "flux-system", "DOMAIN: example.com"),
    "infra/namespaces.yaml": NAMESPACES,
    "infra/crd.yaml": CRD,
    "infra/policy.yaml": POLICY,
    "infra/tenant.yaml": TENANT,
    **{f"apps/{name}.yaml": deployment(name) for name in _DEPLOYMENTS},
    **{f"apps/{name}.yaml": backup(name) for name in ("daily", "weekly")},
    **{f"apps/{name}.yaml": config_map(name) for name in ("flags", "limits", "theme")},
    "apps/budget.yaml": BUDGET,
    "team/notes.yaml": config_map("notes", "team"),
    "tools/kustomization.yaml": "resources:\n- debug.yaml\n",
    "tools/debug.yaml": config_map("debug"),
    "site/host.yaml": config_map("host", data="host: www.${DOMAIN}"),
    "jobs/schedule.yaml": config_map("schedule"),
    "reports/format.yaml": config_map("format"),
}


class Mistake(NamedTuple):
    title: str
    file: str
    right: str
    wrong: str

    def planted_in(self, files):
        assert self.right in files[self.file]
        return files | {self.file: files[self.file].replace(self.right, self.wrong, 1)}


_PRIVILEGED = "securityContext: {privileged: true}"

MISTAKES = {
    "misspelt": Mistake("A misspelt field of a Deployment", "apps/cart.yaml", "imagePullPolicy", "imagePulPolicy"),
    "enum": Mistake("`imagePullPolicy: always`", "apps/catalog.yaml", "Always", "always"),
    "selector": Mistake("Labels that miss the selector", "apps/checkout.yaml", "{app: checkout, t", "{app: chekout, t"),
    "request": Mistake("A memory request above its limit", "apps/mail.yaml", "64Mi", "256Mi"),
    "removed-api": Mistake("An API version that was removed", "apps/budget.yaml", "policy/v1", "policy/v1beta1"),
    "custom-field": Mistake("A misspelt field of a custom resource", "apps/daily.yaml", "keepAtMost", "keepAtmost"),
    "cel": Mistake("A value that breaks a CRD's CEL rule", "apps/weekly.yaml", "Least: 2", "Least: 9"),
    "policy": Mistake("An image that an admission policy forbids", "apps/orders.yaml", ":1.4", ":latest"),
    "privileged": Mistake("A breach of Pod Security", "apps/search.yaml", "imagePullPolicy: Always", _PRIVILEGED),
    "immutable": Mistake("A change of an immutable selector", "apps/shop.yaml", "{app: shop}", "{tier: front}"),
    "namespace": Mistake("A misspelt namespace", "apps/flags.yaml", "namespace: web", "namespace: wbe"),
    "no-namespace": Mistake("An object with no namespace", "apps/limits.yaml", "  namespace: web\n", ""),
    "two-owners": Mistake("One object in two Kustomizations", "reports/format.yaml", "name: format", "name: theme"),
    "tenant": Mistake("A tenant's object in another namespace", "team/notes.yaml", "namespace: team", "namespace: web"),
    "dependency": Mistake("A misspelt `dependsOn` entry", "cluster/apps.yaml", "name: infra", "name: infrastucture"),
    "cycle": Mistake("A cycle of `dependsOn`", "cluster/jobs.yaml", "name: infra", "name: reports"),
    "spec-field": Mistake("A misspelt field of a Kustomization", "cluster/tools.yaml", "dependsOn", "dependOn"),
    "file": Mistake("A missing file under `resources`", "tools/kustomization.yaml", "debug.yaml", "debug.yml"),
    "variable": Mistake("A misspelt variable", "site/host.yaml", "${DOMAIN}", "${DOMIAN}"),
    "number": Mistake("A number where a string must be", "jobs/schedule.yaml", "level: info", "port: 8080"),
}
