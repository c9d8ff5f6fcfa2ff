#!/bin/sh
# Regenerates the deep copies and the CRDs. It needs controller-gen on PATH:
#   go install sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
set -eu
cd "$(dirname "$0")"

controller-gen object paths=./secretsync/oldapps
for api in */api; do
	controller-gen object crd "paths=./$api/..." "output:crd:dir=$(dirname "$api")/config/crd/bases"
done

# The same RegistryConfig, with managementState defaulted by its schema.
crd=registry.example.com_registryconfigs.yaml
mkdir -p registry/config/crd/defaulted
awk '{ print } sub(/managementState:$/, "  default: Managed") { print }' \
	"registry/config/crd/bases/$crd" >"registry/config/crd/defaulted/$crd"

# The App CRD as it was before status.observedGeneration.
crd=catalogue.example.com_apps.yaml
mkdir -p catalogue/config/crd/stale
sed '/^              observedGeneration:$/,/type: integer/d' \
	"catalogue/config/crd/bases/$crd" >"catalogue/config/crd/stale/$crd"

# What a kubebuilder project adds with a kustomize patch.
cat >>catalogue/config/crd/bases/catalogue.example.com_channels.yaml <<END
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: shop, name: webhook-service, path: /convert}
END
