apiVersion: apps/v1
kind: Deployment
metadata: {namespace: tablets-system, name: tablets-controller-manager}
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: tablets
      containers:
        - name: manager
          image: example.com/operator:1
          args: [--controller=tablets, --leader-elect]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: tablets-system, name: tablets}
