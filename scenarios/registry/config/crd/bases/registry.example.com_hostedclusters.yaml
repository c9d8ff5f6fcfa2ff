---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: hostedclusters.registry.example.com
spec:
  group: registry.example.com
  names:
    kind: HostedCluster
    listKind: HostedClusterList
    plural: hostedclusters
    singular: hostedcluster
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: HostedCluster is a cluster whose components an operator configures.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: HostedClusterSpec describes a cluster whose control plane
              runs in another.
            properties:
              highlyAvailable:
                description: HighlyAvailable runs two replicas of each component.
                type: boolean
              infrastructure:
                description: Infrastructure is where a hosted cluster's machines run.
                enum:
                - AWS
                - None
                type: string
              proxy:
                description: Proxy is how components reach the outside.
                properties:
                  except:
                    description: Except lists the hosts that are reached directly.
                    items:
                      type: string
                    type: array
                  url:
                    minLength: 1
                    type: string
                required:
                - url
                type: object
            required:
            - infrastructure
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
