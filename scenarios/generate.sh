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
