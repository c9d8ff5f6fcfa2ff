package conformance_test

import (
	"testing"

	"github.com/kubesettle/kubesettle/conformance/internal/servers"
)

// TestLiveAPIServer runs its subtests against one real server. The generated objects come
// last, since some of them are cluster-scoped and would affect later subtests.
func TestLiveAPIServer(t *testing.T) {
	real := endpointFor(t, servers.Real(t))
	real.mustCreate(t, "/apis/storage.k8s.io/v1/storageclasses", simulatedStorageClass)
	t.Run("openapi", func(t *testing.T) { checkUnknownFields(t, real) })
	t.Run("written", func(t *testing.T) { checkRecordings(t, real) })
	t.Run("damaged", func(t *testing.T) { compareDamaged(t, real) })
	t.Run("generated", func(t *testing.T) { compareGenerated(t, real) })
}

// simulatedStorageClass is the default StorageClass that the simulator starts with. The real server is given the same one.
const simulatedStorageClass = `{"provisioner": "kubesettle.io/simulated", "allowVolumeExpansion": true,
	"metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}`
