apiVersion: secretsync.example.com/v1
kind: VaultItem
metadata: {namespace: shop, name: database}
spec:
  path: shop/database
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: shop
  name: web
  annotations: {secretsync.example.com/item: database}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: example.com/web:1}
