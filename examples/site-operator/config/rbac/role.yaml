---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: site-operator
rules:
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - web.example.com
  resources:
  - sites
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - web.example.com
  resources:
  - sites/status
  verbs:
  - update
