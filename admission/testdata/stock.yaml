# What the default admission chain does. The simulator and a real
# kube-apiserver must both give these answers.
anchors:
  - &pod {apiVersion: v1, kind: Pod, metadata: {name: p}}
  - &app {name: app, image: "app:1"}
  - &barePod {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [*app]}}
  - &token {name: kube-api-access-*, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  - &configMap {apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
  - &claim {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}}
  - &oneGi {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - &grow {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {resources: {requests: {storage: 2Gi}}}}
  - &terminating {apiVersion: v1, kind: Namespace, metadata: {name: $NS, deletionTimestamp: "2000-01-01T00:00:00Z"}}
  - &limitRange {apiVersion: v1, kind: LimitRange, metadata: {name: l}}
  - &quota {apiVersion: v1, kind: ResourceQuota, metadata: {name: q}}
  - &priorityClass {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
  - &storageClass {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk}
  - &defaultStorage {storageclass.kubernetes.io/is-default-class: "true"}
  - &runtimeClass
    apiVersion: node.k8s.io/v1
    kind: RuntimeClass
    metadata: {name: sandbox}
    handler: sandbox
    overhead: {podFixed: {cpu: 250m}}
    scheduling:
      nodeSelector: {runtime: sandbox}
      tolerations: [{key: sandbox, operator: Exists}]
  - &ingressClass
    apiVersion: networking.k8s.io/v1
    kind: IngressClass
    metadata: {name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
    spec: {controller: example.com/edge}
  - &backend {defaultBackend: {service: {name: s, port: {number: 80}}}}
  - &baseline {apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: baseline}}}

cases:
  - name: a bare Pod gets an account, a token, a priority and tolerations
    create: {<<: *pod, spec: {initContainers: [{name: init, image: "app:1"}], containers: [*app]}}
    want:
      spec:
        serviceAccountName: default
        serviceAccount: default
        imagePullSecrets: null
        priority: 0
        preemptionPolicy: PreemptLowerPriority
        initContainers: [{volumeMounts: [*token]}]
        containers: [{volumeMounts: [*token]}]
        tolerations:
          - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
          - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
        volumes:
          - name: kube-api-access-?????
            projected:
              defaultMode: 420
              sources:
                - serviceAccountToken: {path: token, expirationSeconds: 3607}
                - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
                - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}

  # NamespaceLifecycle
  - name: a missing namespace is reported before a missing account
    create: {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: nowhere}, spec: {containers: [*app]}}
    error: '404 NotFound: namespaces "nowhere" not found'
  - name: a terminating namespace takes nothing new
    given: [*terminating]
    create: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: c-}}
    error: '403 Forbidden: configmaps "c-" is forbidden: unable to create new content in namespace $NS because it is being terminated'
  - name: a terminating namespace takes updates
    given: [*configMap, *terminating]
    patch: {<<: *configMap, data: {a: b}}
    want: {data: {a: b}}
  - name: the default namespace is immortal
    delete: {apiVersion: v1, kind: Namespace, metadata: {name: default}}
    error: '403 Forbidden: namespaces "default" is forbidden: this namespace may not be deleted'

  # ServiceAccount
  - name: pull secrets come from the account
    given: [&pulling {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: regcred}]}]
    create: *barePod
    want: {spec: {imagePullSecrets: [{name: regcred}]}}
  - name: a Pod's own pull secrets are not added to
    given: [*pulling]
    create: {<<: *pod, spec: {containers: [*app], imagePullSecrets: [{name: own}]}}
    want: {spec: {imagePullSecrets: [{name: own}]}}
  - name: an update gets no pull secrets
    given: [*barePod, *pulling]
    patch: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {a: b}}}
    want: {spec: {imagePullSecrets: null}}
  - name: a missing account
    create: {<<: *pod, spec: {containers: [*app], serviceAccountName: ghost}}
    error: '403 Forbidden: pods "p" is forbidden: error looking up service account $NS/ghost: serviceaccount "ghost" not found'
  - name: the account turns the token off
    given: [&tokenless {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}]
    create: *barePod
    want: {spec: {volumes: null, containers: [{volumeMounts: null}]}}
  - name: the Pod overrules the account
    given: [*tokenless]
    create: {<<: *pod, spec: {containers: [*app], automountServiceAccountToken: true}}
    want: {spec: {containers: [{volumeMounts: [*token]}]}}
  - name: a mount at the token's path is left alone
    create:
      <<: *pod
      spec:
        volumes: [{name: own, emptyDir: {}}]
        containers: [{<<: *app, volumeMounts: [{name: own, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}]
    want: {spec: {volumes: [{name: own}], containers: [{volumeMounts: [{name: own}]}]}}
  - name: a copied token volume is reused
    create: {<<: *pod, spec: {containers: [*app], volumes: [{name: kube-api-access-old, emptyDir: {}}]}}
    want: {spec: {volumes: [{name: kube-api-access-old}], containers: [{volumeMounts: [{name: kube-api-access-old}]}]}}
  - name: a mirror Pod gets no account
    create: {apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: node, containers: [*app]}}
    want: {spec: {serviceAccountName: null, volumes: null}}

  # DefaultTolerationSeconds and TaintNodesByCondition
  - name: a toleration of everything suffices
    create: {<<: *pod, spec: {containers: [*app], tolerations: [{operator: Exists}]}}
    want: {spec: {tolerations: [{key: null}]}}
  - name: a toleration of another effect does not
    create: {<<: *pod, spec: {containers: [*app], tolerations: [{operator: Exists, effect: NoSchedule}]}}
    want: {spec: {tolerations: [{effect: NoSchedule}, {tolerationSeconds: 300}, {tolerationSeconds: 300}]}}
  - name: an update that drops the tolerations gets them back
    given: [*barePod]
    patch: {<<: *pod, spec: {tolerations: null, priority: null, preemptionPolicy: null}}
    want: {spec: {priority: 0, preemptionPolicy: PreemptLowerPriority, tolerations: [{tolerationSeconds: 300}, {tolerationSeconds: 300}]}}
  - name: a new Node is not ready
    create: {apiVersion: v1, kind: Node, metadata: {name: new}}
    want: {spec: {taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}}

  # Priority
  - name: a named priority class
    given: [{<<: *priorityClass, preemptionPolicy: Never}]
    create: {<<: *pod, spec: {containers: [*app], priorityClassName: high}}
    want: {spec: {priority: 100, preemptionPolicy: Never}}
  - name: the default priority class
    given: [{<<: *priorityClass, globalDefault: true}]
    create: *barePod
    want: {spec: {priority: 100, priorityClassName: high}}
  - name: a system priority class
    create: {<<: *pod, spec: {containers: [*app], priorityClassName: system-node-critical}}
    want: {spec: {priority: 2000001000, priorityClassName: system-node-critical}}
  - name: a missing priority class
    create: {<<: *pod, spec: {containers: [*app], priorityClassName: ghost}}
    error: '403 Forbidden: pods "p" is forbidden: no PriorityClass with name ghost was found'
  - name: a priority of the Pod's own
    create: {<<: *pod, spec: {containers: [*app], priority: 5}}
    error: '403 Forbidden: pods "p" is forbidden: the integer value of priority (5) must not be provided in pod spec; priority admission controller computed 0 from the given PriorityClass name'
  - name: a preemption policy of the Pod's own
    create: {<<: *pod, spec: {containers: [*app], preemptionPolicy: Never}}
    error: '403 Forbidden: pods "p" is forbidden: the string value of PreemptionPolicy (Never) must not be provided in pod spec; priority admission controller computed PreemptLowerPriority from the given PriorityClass name'
  - name: a second default priority class
    given: [{<<: *priorityClass, globalDefault: true}]
    create: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1, globalDefault: true}
    error: '403 Forbidden: priorityclasses.scheduling.k8s.io "low" is forbidden: PriorityClass high is already marked as default. Only one default can exist'

  # LimitRanger
  - name: limit range defaults
    given: [{<<: *limitRange, spec: {limits: [{type: Container, default: {cpu: 500m, memory: 1Gi}, defaultRequest: {cpu: 100m}}]}}]
    create: {<<: *pod, spec: {initContainers: [{name: init, image: "app:1", resources: {limits: {cpu: 200m}}}], containers: [*app]}}
    want:
      metadata:
        annotations:
          kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu, memory request for container app; cpu, memory limit for container app; memory request for init container init; memory limit for init container init"
      spec:
        containers: [{resources: {requests: {cpu: 100m, memory: 1Gi}, limits: {cpu: 500m, memory: 1Gi}}}]
        initContainers: [{resources: {requests: {cpu: 200m, memory: 1Gi}, limits: {cpu: 200m, memory: 1Gi}}}]
  - name: container bounds
    given: [{<<: *limitRange, spec: {limits: [{type: Container, min: {cpu: 100m}, max: {cpu: "1"}, maxLimitRequestRatio: {cpu: "2"}}]}}]
    create: {<<: *pod, spec: {containers: [{<<: *app, resources: {requests: {cpu: 50m}, limits: {cpu: "2"}}}]}}
    error: '403 Forbidden: pods "p" is forbidden: [minimum cpu usage per Container is 100m, but request is 50m, maximum cpu usage per Container is 1, but limit is 2, cpu max limit to request ratio per Container is 2, but provided ratio is 40.000000]'
  - name: a Pod on its bounds
    given: [&podBounds {<<: *limitRange, spec: {limits: [{type: Pod, min: {cpu: 500m}, max: {cpu: "1"}, maxLimitRequestRatio: {cpu: "2"}}]}}]
    create: {<<: *pod, spec: {containers: [{<<: *app, resources: &half {requests: {cpu: 250m}, limits: {cpu: 500m}}}, {name: b, image: "app:1", resources: *half}]}}
  - name: Pod bounds need figures
    given: [*podBounds]
    create: *barePod
    error: '403 Forbidden: pods "p" is forbidden: [minimum cpu usage per Pod is 500m.  No request is specified, maximum cpu usage per Pod is 1.  No limit is specified, cpu max limit to request ratio per Pod is 2, but no request is specified or request is 0]'
  - name: a later limit range leaves a Pod's updates alone
    given: [*barePod, *podBounds]
    patch: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {a: b}}}
  - name: claim bounds
    given: [{<<: *limitRange, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 500Mi}}]}}]
    create: {<<: *claim, spec: *oneGi}
    error: '403 Forbidden: persistentvolumeclaims "c" is forbidden: maximum storage usage per PersistentVolumeClaim is 500Mi, but request is 1Gi'

  # Storage
  - name: a claim gets the default class and protection
    given: [&fast {<<: *storageClass, metadata: {name: fast, annotations: *defaultStorage}}]
    create: {<<: *claim, spec: *oneGi}
    want: {metadata: {finalizers: [kubernetes.io/pvc-protection]}, spec: {storageClassName: fast}}
  - name: an empty class is a choice
    given: [*fast]
    create: {<<: *claim, spec: {<<: *oneGi, storageClassName: ""}}
    want: {spec: {storageClassName: ""}}
  - name: a volume gets protection
    create: {apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}
    want: {metadata: {finalizers: [kubernetes.io/pv-protection]}}
  - name: an attributes class gets protection
    create: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: v}, driverName: example.com, parameters: {a: b}}
    want: {metadata: {finalizers: [kubernetes.io/vac-protection]}}
  - name: a claim grows if its class allows
    given:
      - {<<: *storageClass, metadata: {name: fast}, allowVolumeExpansion: true}
      - &bound {<<: *claim, spec: {<<: *oneGi, storageClassName: fast}, status: {phase: Bound}}
    patch: *grow
    want: {spec: {resources: {requests: {storage: 2Gi}}}}
  - name: a claim does not grow otherwise
    given: [*fast, *bound]
    patch: *grow
    error: '403 Forbidden: persistentvolumeclaims "c" is forbidden: only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize'

  # RuntimeClass
  - name: a runtime class adds overhead and scheduling
    given: [*runtimeClass]
    create: {<<: *pod, spec: {containers: [*app], runtimeClassName: sandbox, nodeSelector: {zone: a}, tolerations: [{key: sandbox, value: gvisor}]}}
    want:
      spec:
        overhead: {cpu: 250m}
        nodeSelector: {zone: a, runtime: sandbox}
        tolerations: [{tolerationSeconds: 300}, {tolerationSeconds: 300}, {key: sandbox, operator: Exists}]
  - name: a missing runtime class
    create: {<<: *pod, spec: {containers: [*app], runtimeClassName: ghost}}
    error: '403 Forbidden: pods "p" is forbidden: pod rejected: RuntimeClass "ghost" not found'
  - name: a node selector against the runtime class's
    given: [*runtimeClass]
    create: {<<: *pod, spec: {containers: [*app], runtimeClassName: sandbox, nodeSelector: {runtime: runc}}}
    error: '403 Forbidden: pods "p" is forbidden: conflict: runtimeClass.scheduling.nodeSelector[runtime] = sandbox; pod.spec.nodeSelector[runtime] = runc'
  - name: overhead against the runtime class's
    given: [*runtimeClass]
    create: {<<: *pod, spec: {containers: [*app], runtimeClassName: sandbox, overhead: {cpu: "1"}}}
    error: "403 Forbidden: pods \"p\" is forbidden: pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
  - name: overhead with no runtime class
    create: {<<: *pod, spec: {containers: [*app], overhead: {cpu: "1"}}}
    error: '403 Forbidden: pods "p" is forbidden: pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead'

  # DefaultIngressClass
  - name: the default ingress class
    given: [*ingressClass]
    create: {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: *backend}
    want: {spec: {ingressClassName: edge}}
  - name: a named ingress class
    given: [*ingressClass]
    create: {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: {<<: *backend, ingressClassName: own}}
    want: {spec: {ingressClassName: own}}

  # PodSecurity
  - name: an enforced standard refuses a Pod
    given: [*baseline]
    create: {<<: *pod, spec: {containers: [*app], hostPID: true}}
    error: '403 Forbidden: pods "p" is forbidden: violates PodSecurity "baseline:latest": host namespaces (hostPID=true)'
  - name: and admits a compliant one
    given: [*baseline]
    create: *barePod
  - name: and only warns of a template
    given: [*baseline]
    create: {apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [*app], hostPID: true}}}
    warnings: ['would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)']
  - name: an unknown standard
    patch: {apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {pod-security.kubernetes.io/enforce: strict}}}
    error: '422 Invalid: Namespace "$NS" is invalid: metadata.labels[pod-security.kubernetes.io/enforce]: Invalid value: "strict": must be one of privileged, baseline, restricted'

  # ResourceQuota. A real server reads usage from the status that a controller keeps.
  - name: a quota on a count
    given:
      - *configMap
      - &oneConfigMap {<<: *quota, spec: {hard: {count/configmaps: "1"}}, status: {hard: {count/configmaps: "1"}, used: {count/configmaps: "1"}}}
    create: {apiVersion: v1, kind: ConfigMap, metadata: {name: d}}
    error: '403 Forbidden: configmaps "d" is forbidden: exceeded quota: q, requested: count/configmaps=1, used: count/configmaps=1, limited: count/configmaps=1'
  - name: a full quota allows updates
    given: [*configMap, *oneConfigMap]
    patch: {<<: *configMap, data: {a: b}}
  - name: a quota on CPU demands figures
    given: [&cpuQuota {<<: *quota, spec: {hard: &cpu {requests.cpu: 400m, limits.cpu: "1"}}, status: {hard: *cpu, used: {requests.cpu: "0", limits.cpu: "0"}}}]
    create: {<<: *pod, spec: {containers: [{name: b, image: "app:1"}, *app]}}
    error: '403 Forbidden: pods "p" is forbidden: failed quota: q: must specify limits.cpu for: app,b; requests.cpu for: app,b'
  - name: a quota on CPU sums the Pods
    given:
      - {apiVersion: v1, kind: Pod, metadata: {name: first}, spec: {containers: [{<<: *app, resources: *half}]}}
      - {<<: *quota, spec: {hard: *cpu}, status: {hard: *cpu, used: {requests.cpu: 250m, limits.cpu: 500m}}}
    create: {<<: *pod, spec: {containers: [{<<: *app, resources: *half}]}}
    error: '403 Forbidden: pods "p" is forbidden: exceeded quota: q, requested: requests.cpu=250m, used: requests.cpu=250m, limited: requests.cpu=400m'
  - name: a scoped quota passes other Pods by
    given: [&noTerminating {<<: *quota, spec: {hard: {pods: "0"}, scopes: [Terminating]}, status: {hard: {pods: "0"}, used: {pods: "0"}}}]
    create: *barePod
  - name: and holds its own
    given: [*noTerminating]
    create: {<<: *pod, spec: {containers: [*app], activeDeadlineSeconds: 60}}
    error: '403 Forbidden: pods "p" is forbidden: exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0'
  - name: a quota on node ports
    given: [{<<: *quota, spec: {hard: {services.nodeports: "1"}}, status: {hard: {services.nodeports: "1"}, used: {services.nodeports: "0"}}}]
    create: {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: NodePort, ports: [{name: a, port: 80}, {name: b, port: 81}]}}
    error: '403 Forbidden: services "s" is forbidden: exceeded quota: q, requested: services.nodeports=2, used: services.nodeports=0, limited: services.nodeports=1'
  - name: a quota on a storage class
    given: [{<<: *quota, spec: {hard: &fastStorage {fast.storageclass.storage.k8s.io/requests.storage: 500Mi}}, status: {hard: *fastStorage, used: {fast.storageclass.storage.k8s.io/requests.storage: "0"}}}]
    create: {<<: *claim, spec: {<<: *oneGi, storageClassName: fast}}
    error: '403 Forbidden: persistentvolumeclaims "c" is forbidden: exceeded quota: q, requested: fast.storageclass.storage.k8s.io/requests.storage=1Gi, used: fast.storageclass.storage.k8s.io/requests.storage=0, limited: fast.storageclass.storage.k8s.io/requests.storage=500Mi'
