package envtest

import (
	"net/http"
	"strings"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// forwardDiscovery forwards discovery and /version to the real server. If Options.Version is set, /version
// reports that release instead, except to Kubernetes' own controllers.
func (p *ControlPlane) forwardDiscovery(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	setRequestBody(request, nil)
	parts := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	switch {
	case trace.OriginFrom(request.Context()).Actor.Role == trace.Stock:
	case parts[0] == "version" && p.options.Version != "":
		return p.shadow.RoundTrip(request)
	}
	return p.forward(request)
}
