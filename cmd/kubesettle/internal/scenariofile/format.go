package scenariofile

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/stub"
	"github.com/kubesettle/kubesettle/reports"
)

// version is the version of the file format. A later release may add keys, but must not change what these keys mean.
const version = 1

// fileYAML is the layout of a scenario file. A field of type `any` is here only to make its key valid. Its value is read separately from
// the parsed YAML, so that an error can give a line number.
type fileYAML struct {
	Version   int         `json:"version"`
	Name      string      `json:"name"`
	Namespace string      `json:"namespace"`
	Manifests []string    `json:"manifests"`
	Objects   []any       `json:"objects"`
	Platforms []string    `json:"platforms"`
	Processes []Process   `json:"processes"`
	Require   []string    `json:"requireConditions"`
	Stubs     []stub.Stub `json:"stubs"`
	RealClock bool        `json:"realClock"`
	Steps     []step      `json:"steps"`
	Allow     []allowance `json:"allow"`
	Limits    limits      `json:"limits"`
	Seed      uint64      `json:"seed"`
	Strict    bool        `json:"strict"`
	Backend   string      `json:"backend"`
}

// Process is an operator's binary to run, with its arguments and environment.
type Process struct {
	Name    string            `json:"name"`
	Command []string          `json:"command"`
	Env     map[string]string `json:"env"`
	Workdir string            `json:"workdir"`
	// Deployment names the container that the process takes its arguments, variables and volumes from, as DEPLOYMENT[/CONTAINER]. The value
	// "none" means no container. If it is empty, kubesettle guesses the container.
	Deployment   string   `json:"deployment"`
	WebhookPort  int      `json:"webhookPort"`
	Mounts       []string `json:"mounts"`
	AllowNetwork []string `json:"allowNetwork"`
}

// step is one entry under "steps" in a scenario file. Exactly one of its keys must be present.
type step struct {
	Apply   any        `json:"apply"`
	Patch   *patch     `json:"patch"`
	Delete  *deletion  `json:"delete"`
	Restart []string   `json:"restart"`
	Upgrade *Process   `json:"upgrade"`
	Wait    duration   `json:"wait"`
	Assert  *assertion `json:"assert"`
}

// objectRef names the object that a step acts on. APIVersion is needed only if two API groups have a kind of that name.
type objectRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type patch struct {
	objectRef
	Merge map[string]any `json:"merge"`
}

type deletion struct {
	objectRef
	Cascade string `json:"cascade"`
}

type assertion struct {
	objectRef
	Condition string         `json:"condition"`
	Fields    map[string]any `json:"fields"`
	Absent    bool           `json:"absent"`
}

type allowance struct {
	Finding   reports.FindingType `json:"finding"`
	Kind      string              `json:"kind"`
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Field     string              `json:"field"`
	Reason    string              `json:"reason"`
}

type limits struct {
	QuietFor         duration `json:"quietFor"`
	Timeout          duration `json:"timeout"`
	Iterations       uint32   `json:"iterations"`
	ChangesPerObject uint32   `json:"changesPerObject"`
	ForcedPasses     uint32   `json:"forcedPasses"`
}

type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) error {
	var text string
	err := json.Unmarshal(data, &text)
	parsed, parseErr := time.ParseDuration(text)
	if string(data) != "null" && (err != nil || parseErr != nil || parsed <= 0) {
		return fmt.Errorf("%.40s is not a positive time with a unit, such as 30s", data)
	}
	*d = duration(parsed)
	return nil
}
