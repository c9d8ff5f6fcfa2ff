#!/bin/sh
# An operator in shell that stamps the time on its ConfigMap in every pass.
while true; do
	kubectl create configmap settings --from-literal=mode=fast --from-literal=synced="$(date -u +%FT%TZ)" --dry-run=client -o yaml | kubectl apply -f -
	sleep 1
done
