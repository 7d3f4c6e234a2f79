apiVersion: v1
kind: Service
metadata:
  name: cache
  namespace: backend
spec:
  selector:
    app: cache
  ports:
    - port: 6379
