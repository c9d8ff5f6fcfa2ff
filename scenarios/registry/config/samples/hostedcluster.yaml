apiVersion: registry.example.com/v1
kind: HostedCluster
metadata: {namespace: shop, name: guest}
spec:
  infrastructure: None
