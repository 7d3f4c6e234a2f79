apiVersion: v1
kind: ConfigMap
metadata:
  name: sale
  namespace: shop
data:
  banner: Everything must go
