# Only this file is built with the folder above. Each subfolder is applied by a Flux Kustomization of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - flux.yaml
