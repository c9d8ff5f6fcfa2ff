apiVersion: indexer.example.com/v1
kind: Indexer
metadata: {namespace: shop, name: products}
spec:
  image: example.com/indexer:1
