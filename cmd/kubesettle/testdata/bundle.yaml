# An install bundle, backwards, with objects of add-ons that the cluster lacks.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: stamper}
webhooks:
  - &stamp
    name: stamp.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: system, name: webhooks, path: /stamp}
    objectSelector:
      matchLabels: {stamp: wanted}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
  - <<: *stamp
    name: elsewhere.example.com
    objectSelector: {}
    clientConfig:
      service: {namespace: system, name: other, path: /elsewhere}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {namespace: system, name: self-signed}
spec: {selfSigned: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: system, name: stamper-controller-manager}
spec:
  selector:
    matchLabels: {app: stamper}
  template:
    metadata:
      labels: {app: stamper}
    spec:
      serviceAccountName: stamper
      containers:
        - {name: kube-rbac-proxy, image: example.com/proxy:1}
        - name: manager
          image: example.com/stamper:1
          resources:
            limits: {cpu: 1500m, memory: 128Mi}
          envFrom:
            - {prefix: SET_, configMapRef: {name: settings}}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
            - {name: ADDRESS, value: "$(APP).$(POD_NAMESPACE).svc $$(APP) $(UNKNOWN)"}
            - {name: LEVEL, value: info}
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: system, name: settings}, data: {MODE: fast}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: system, name: login}, stringData: {password: correct-horse}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: system, name: stamper}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: system}}
