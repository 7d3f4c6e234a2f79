"""Derives src/kustos/render/normalize/builtin_types.txt from the Kubernetes API's type declarations.

    python tools/derive_builtin_types.py API APIMACHINERY CLIENT_GO

The arguments are source trees of k8s.io/api, k8s.io/apimachinery and k8s.io/client-go, at the version that
kustomize-controller's go.mod names. They are only read as text.
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "src/kustos/render/normalize/builtin_types.txt"
HEADER = """\
# The fields of Kubernetes' built-in kinds. Written by tools/derive_builtin_types.py from {source}; do not edit.
# A line is a type and its fields. A kind is named apiVersion/Kind, and its status is left out.
# `name=T` is always sent, `name?T` only when not empty. `*T` is optional, `[]T` a list, `{{}}T` a map.
"""
PRIMITIVES = {"string", "bool", "int32", "int64"}
# Types with a JSON form of their own.
SPECIAL = {
    "k8s.io/apimachinery/pkg/api/resource.Quantity": "quantity",
    "k8s.io/apimachinery/pkg/apis/meta/v1.FieldsV1": "any",
    "k8s.io/apimachinery/pkg/apis/meta/v1.MicroTime": "microtime",
    "k8s.io/apimachinery/pkg/apis/meta/v1.Time": "time",
    "k8s.io/apimachinery/pkg/runtime.RawExtension": "any",
    "k8s.io/apimachinery/pkg/util/intstr.IntOrString": "intstr",
}
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
IMPORT = re.compile(r'^(?:import)?\s*(\w+)?\s*"(k8s\.io/[^"]+)"$', re.MULTILINE)
DECLARATION = re.compile(r"^type (\w+) (?:= )?(?:struct ?\{(\}|.*?^\})|([^\s{]+))", re.MULTILINE | re.DOTALL)
FIELD = re.compile(r'(?:(\w+)\s+)?([^\s`]+)\s*(?:`(?:.*?json:"([^"]*)")?.*`)?')


@dataclass
class Declaration:
    package: str
    imports: dict[str, str]
    body: str
    is_struct: bool


@dataclass
class Deriver:
    modules: dict[str, Path]
    lines: dict[str, str] = field(default_factory=dict)

    def folder(self, package: str) -> Path:
        _, module, *rest = package.split("/")
        return self.modules[module].joinpath(*rest)

    def add_scheme(self) -> None:
        """Adds every kind in client-go's scheme that has object metadata."""
        scheme = (self.folder("k8s.io/client-go/kubernetes/scheme") / "register.go").read_text()
        for _, package in IMPORT.findall(scheme):
            if not package.startswith("k8s.io/api/"):
                continue
            register = COMMENT.sub("", (self.folder(package) / "register.go").read_text())
            (group,) = re.findall(r'GroupName = "(.*)"', register)
            api_version = f"{group}/{package.rpartition('/')[2]}".lstrip("/")
            for alias, kind in re.findall(r"&(\w+\.)?(\w+)\{\},", register):
                if alias == "metav1.":
                    continue
                home = imports_of(register)[alias[:-1]] if alias else package
                declaration = declarations(self.folder(home), home)[kind]
                if "metav1.ObjectMeta" in declaration.body:
                    fields = (f for f in self.fields(declaration) if not re.match(r"status[=?]", f))
                    self.lines[f"{api_version}/{kind}"] = " ".join(fields)

    def lookup(self, name: str, context: Declaration) -> tuple[str, str]:
        alias, _, local = name.rpartition(".")
        return context.imports[alias] if alias else context.package, local

    def describe(self, go_type: str, context: Declaration) -> str:
        if go_type in PRIMITIVES:
            return go_type
        if go_type == "[]byte":
            return "bytes"
        if wrapper := re.match(r"\*|\[\]|map\[[\w.]+\]", go_type):
            prefix = "{}" if wrapper[0].startswith("map") else wrapper[0]
            return prefix + self.describe(go_type[wrapper.end() :], context)
        package, local = self.lookup(go_type, context)
        if special := SPECIAL.get(f"{package}.{local}"):
            return special
        declaration = declarations(self.folder(package), package)[local]
        if not declaration.is_struct:
            return self.describe(declaration.body, declaration)
        name = ".".join([*package.split("/")[-2:], local])
        if name not in self.lines:
            self.lines[name] = " ".join(self.fields(declaration))
        return name

    def fields(self, struct: Declaration) -> Iterator[str]:
        for line in filter(None, map(str.strip, struct.body.removesuffix("}").splitlines())):
            match = FIELD.fullmatch(line)
            if match is None:
                raise SystemExit(f"{struct.package}: cannot read the field {line!r}")
            go_name, go_type, tag = match.groups("")
            name, *options = tag.split(",")
            if not name and not go_name:
                package, local = self.lookup(go_type, struct)
                yield from self.fields(declarations(self.folder(package), package)[local])
                continue
            described = self.describe(go_type, struct)
            if "omitzero" in options:
                described = "*" + described
            yield f"{name or go_name}{'?' if 'omitempty' in options else '='}{described}"


def imports_of(text: str) -> dict[str, str]:
    return {alias or package.rpartition("/")[2]: package for alias, package in IMPORT.findall(text)}


@cache
def declarations(folder: Path, package: str) -> dict[str, Declaration]:
    found = {}
    for path in sorted(folder.glob("*.go")):
        if not path.name.endswith(("_test.go", ".pb.go", "_generated.go")):
            text = COMMENT.sub("", path.read_text())
            imports = imports_of(text)
            for name, body, alias in DECLARATION.findall(text):
                found[name] = Declaration(package, imports, body or alias, is_struct=bool(body))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for module in ("api", "apimachinery", "client-go"):
        parser.add_argument(module, type=Path)
    deriver = Deriver(vars(parser.parse_args()))
    deriver.add_scheme()
    rows = "".join(f"{name} {fields}".rstrip() + "\n" for name, fields in sorted(deriver.lines.items()))
    TABLE.write_text(HEADER.format(source=f"k8s.io/{deriver.modules['api'].name}") + rows)


if __name__ == "__main__":
    main()
