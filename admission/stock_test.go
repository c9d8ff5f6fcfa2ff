package admission_test

import (
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/admissiontest"
)

func TestLiveStock(t *testing.T) {
	admissiontest.Real{Lag: 300 * time.Millisecond}.Run(t, "testdata/stock.yaml")
}

func TestLiveAlwaysPullImages(t *testing.T) {
	flags := map[string]string{"enable-admission-plugins": "AlwaysPullImages"}
	admissiontest.Real{Lag: 300 * time.Millisecond, Flags: flags}.Run(t, "testdata/alwayspullimages.yaml")
}
