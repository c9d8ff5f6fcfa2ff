apiVersion: web.example.com/v1
kind: Site
metadata:
  name: storefront
  namespace: shop
spec:
  image: example.com/storefront:1
  env:
    CURRENCY: EUR
    LOCALE: de
