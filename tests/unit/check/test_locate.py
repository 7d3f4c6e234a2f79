import pytest

from kustos.check.fields import trail_of
from kustos.check.locate import Locator
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import Options, render_repository
from tests.support.archives import write_files
from tests.support.mistakes import config_map, deployment, kustomization

SIDECAR = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: web}
spec:
  template:
    spec:
      containers:
      - name: sidecar
        image: proxy
"""
FROM_SPEC = """\
  patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/replicas
        value: 5
"""
FILES = {
    "cluster/apps.yaml": kustomization("apps", FROM_SPEC),
    "apps/kustomization.yaml": "resources: [all.yaml]\npatches:\n- path: sidecar.yaml\n"
    "configMapGenerator:\n- name: other\n- name: made\n",
    "apps/all.yaml": f"{config_map('first', data='a.b: c')}---\n# A comment.\n{deployment('shop')}",
    "apps/sidecar.yaml": SIDECAR,
}
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
}


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "path", "place"),
    [
        ("first", "data[a.b]", ("apps/all.yaml", 7)),
        ("first", "data.a.b", ("apps/all.yaml", 7)),
        ("shop", "", ("apps/all.yaml", 10)),
        ("shop", "spec.strategy.type", ("apps/all.yaml", 17)),
        ("shop", "spec.template.spec.containers[1].image", ("apps/all.yaml", 27)),
        ("shop", 'spec.template.spec.containers[name="app"].image', ("apps/all.yaml", 27)),
        ("shop", "spec.template.spec.containers[0].image", ("apps/sidecar.yaml", 9)),
        ("shop", "spec.replicas", ("cluster/apps.yaml", 14)),
        ("made", "data", ("apps/kustomization.yaml", 6)),
    ],
)
def test_a_field_is_found_where_it_was_last_written(tmp_path, save, name, path, place):
    write_files(tmp_path, {file: SAVED_AS[save](text) for file, text in FILES.items()})
    entry, apps = render_repository(Layout(tmp_path, "cluster"), Options())
    (obj,) = (each for each in apps.objects if each.ref.name.startswith(name))
    assert Locator(tmp_path).of_field(obj, trail_of(path, obj.decode()), entry.objects) == place
