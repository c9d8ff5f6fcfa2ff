#!/bin/sh
# The twin of looping.sh: it applies in every pass too, but always the same.
while true; do
	kubectl create configmap settings --from-literal=mode=fast --dry-run=client -o yaml | kubectl apply -f -
	sleep 1
done
