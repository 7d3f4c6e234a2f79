"""YAML as kustomize and Kubernetes read and print it."""

from kustos.yamlio.errors import YamlError
from kustos.yamlio.reader import load_all, load_all_yaml11
from kustos.yamlio.writer import dump

__all__ = ["YamlError", "dump", "load_all", "load_all_yaml11"]
