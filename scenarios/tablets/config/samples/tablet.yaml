apiVersion: tablets.example.com/v1
kind: Tablet
metadata: {namespace: shop, name: tablet}
spec:
  image: example.com/tablet:1
