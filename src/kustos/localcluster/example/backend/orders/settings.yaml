apiVersion: v1
kind: ConfigMap
metadata:
  name: orders
  namespace: backend
data:
  database: database.backend:5432
  cache: cache.backend:6379
