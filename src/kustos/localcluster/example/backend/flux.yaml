apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: platform
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: demo
    namespace: flux-system
  path: ./backend/platform
  prune: true
  interval: 10s
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: database
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: demo
    namespace: flux-system
  path: ./backend/database
  prune: true
  interval: 10s
  dependsOn:
    - name: platform
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: cache
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: demo
    namespace: flux-system
  path: ./backend/cache
  prune: true
  interval: 10s
  dependsOn:
    - name: platform
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: orders
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: demo
    namespace: flux-system
  path: ./backend/orders
  prune: true
  interval: 10s
  dependsOn:
    - name: database
    - name: cache
