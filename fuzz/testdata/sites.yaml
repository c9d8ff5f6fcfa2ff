apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              mode: {type: string, enum: [Plain, Cached, Mirrored], default: Plain}
              tls: {type: boolean}
              workers: {type: integer, minimum: 1, maximum: 10}
              secretName: {type: string}
              aliases: {type: array, items: {type: string}}
