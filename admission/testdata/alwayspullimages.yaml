anchors:
  - &pod {apiVersion: v1, kind: Pod, metadata: {name: p}}
  - &app {name: app, image: "app:1", imagePullPolicy: Never}

cases:
  - name: every container of a new Pod
    create: {<<: *pod, spec: {initContainers: [{name: init, image: "app:1"}], containers: [*app]}}
    want: {spec: {initContainers: [{imagePullPolicy: Always}], containers: [{imagePullPolicy: Always}]}}
  - name: not a template
    create: {apiVersion: v1, kind: PodTemplate, metadata: {name: t}, template: {spec: {containers: [*app]}}}
    want: {template: {spec: {containers: [{imagePullPolicy: Never}]}}}
  - name: an update with a new image
    given: [{<<: *pod, spec: {automountServiceAccountToken: false, containers: [*app]}}]
    patch: {<<: *pod, spec: {containers: [{name: app, image: "app:2"}]}}
    want: {spec: {containers: [{image: "app:2", imagePullPolicy: Always}]}}
