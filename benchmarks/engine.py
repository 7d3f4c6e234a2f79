"""How build time grows with the number of objects, beside the real kustomize if its path is given.

python benchmarks/engine.py [--kustomize PATH] [--objects 400 4000] [--shapes flat tenants prefixed patched]
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from kustos.kustomize import build
from kustos.yamlio import dump

APP = """\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {0}}}
spec:
  selector:
    matchLabels: {{app: {0}}}
  template:
    metadata:
      labels: {{app: {0}}}
    spec:
      serviceAccountName: {0}
      containers:
      - name: app
        image: example.com/{0}:1
        envFrom:
        - configMapRef: {{name: {0}}}
        ports:
        - containerPort: 8080
---
apiVersion: v1
kind: Service
metadata: {{name: {0}}}
spec:
  selector: {{app: {0}}}
  ports:
  - port: 80
    targetPort: 8080
---
apiVersion: v1
kind: ServiceAccount
metadata: {{name: {0}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: {0}}}
data: {{level: info}}
"""


def flat(apps: list[str]) -> dict[str, str]:
    """A file for each app, under one prefix and namespace."""
    top = {"resources": [f"{app}.yaml" for app in apps], "namePrefix": "prod-", "namespace": "prod"}
    return {f"{app}.yaml": APP.format(app) for app in apps} | {"kustomization.yaml": dump(top)}


def patched(apps: list[str]) -> dict[str, str]:
    """The same, with a patch, an image and a replica count for each app."""
    patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {}}}\nspec: {{paused: true}}"
    more = {
        "patches": [{"patch": patch.format(app)} for app in apps],
        "images": [{"name": f"example.com/{app}", "newTag": "v2"} for app in apps],
        "replicas": [{"name": app, "count": 2} for app in apps],
    }
    files = flat(apps)
    files["kustomization.yaml"] += dump(more)
    return files


def copies(apps: list[str], field: str) -> dict[str, str]:
    files = {f"{app}/kustomization.yaml": dump({"resources": ["../base"], field: app}) for app in apps}
    base = {"base/app.yaml": APP.format("app"), "base/kustomization.yaml": "resources: [app.yaml]"}
    return files | base | {"kustomization.yaml": dump({"resources": apps, "namePrefix": "prod-"})}


SHAPES = {
    "flat": flat,
    "patched": patched,
    "tenants": lambda apps: copies(apps, "namespace"),
    "prefixed": lambda apps: copies(apps, "namePrefix"),
}


def clocks() -> tuple[float, float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime


def since(start: tuple[float, float]) -> tuple[float, float]:
    wall, cpu = clocks()
    return wall - start[0], cpu - start[1]


def measure(folder: Path, kustomize: str | None) -> str:
    """Both sides build and print."""
    start = clocks()
    ours = "---\n".join(map(dump, build(folder, root=folder)))
    wall, cpu = since(start)
    line = f"kustos {wall:6.2f} s ({cpu:.2f} s CPU)"
    if kustomize:
        start = clocks()
        theirs = subprocess.run([kustomize, "build", folder], capture_output=True, check=True, text=True).stdout
        their_wall, their_cpu = since(start)
        if ours != theirs:
            raise SystemExit("the outputs differ")
        line += f"  kustomize {their_wall:7.2f} s ({their_cpu:.2f} s CPU)"
        line += f"  {their_wall / wall:.0f}x ({their_cpu / cpu:.0f}x CPU)"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kustomize")
    parser.add_argument("--objects", type=int, nargs="+", default=[400, 4000])
    parser.add_argument("--shapes", choices=SHAPES, nargs="+", default=["flat"])
    args = parser.parse_args()
    for shape in args.shapes:
        for count in args.objects:
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                for name, text in SHAPES[shape]([f"app-{number:05}" for number in range(count // 4)]).items():
                    (folder / name).parent.mkdir(exist_ok=True)
                    (folder / name).write_text(text)
                print(f"{shape:9}{count:6} objects  {measure(folder, args.kustomize)}", flush=True)


if __name__ == "__main__":
    main()
