// Package casefile describes a fuzz case as a difference from the user's scenario, and saves it as YAML. The format does not
// depend on how a case was generated, so saved cases keep their meaning when the fuzzer changes.
package casefile

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Case is one input of the fuzzer, given as a difference from the scenario. The zero value is the unchanged scenario.
type Case struct {
	// Platform names the platform behaviours to add to the scenario's, such as "pull-secrets=regcred".
	Platform []string `json:"platform" yaml:"platform,omitempty"`
	Objects  []Object `json:"objects" yaml:"objects,omitempty"`
	Steps    []Step   `json:"steps" yaml:"steps,omitempty"`
	// SecondReplica runs two replicas of the operator, side by side.
	SecondReplica bool `json:"secondReplica" yaml:"secondReplica,omitempty"`
	// Faults are added to the scenario's faults. Seed, if set, replaces the scenario's seed.
	Faults Faults  `json:"faults" yaml:"faults,omitempty"`
	Seed   *uint64 `json:"seed" yaml:"seed,omitempty"`
}

// Object is a patch to one of the scenario's starting objects. If CopyOf is set, the patch is applied to a new copy of the object
// that CopyOf names, and the copy is added to the scenario.
type Object struct {
	Object Ref        `json:"object" yaml:"object"`
	CopyOf Ref        `json:"copyOf" yaml:"copyOf,omitempty"`
	Patch  MergePatch `json:"patch" yaml:"patch,omitempty"`
}

// Ref names an object as "Kind namespace/name" or "Kind name". The kind is written "Kind.group" if two API groups in the scenario
// have a kind of that name.
type Ref string

// NewRef returns the Ref of an object. The namespace may be "".
func NewRef(kind, namespace, name string) Ref {
	return Ref(kind + " " + strings.TrimPrefix(namespace+"/"+name, "/"))
}

// Parts splits a Ref into its kind, namespace and name.
func (r Ref) Parts() (kind, namespace, name string) {
	kind, name, _ = strings.Cut(string(r), " ")
	if before, after, found := strings.Cut(name, "/"); found {
		return kind, before, after
	}
	return kind, "", name
}

// Action is what a Step does.
type Action string

// The actions of a Step. The Create action brings a deleted object back as it was at the start. The Upgrade action restarts the operator
// and renames its server-side apply field managers, as if an earlier release had used other names.
const (
	Patch   Action = "patch"
	Delete  Action = "delete"
	Create  Action = "create"
	Restart Action = "restart"
	Upgrade Action = "upgrade"
)

// HasObject reports whether a step with this action names an object. Restart and Upgrade do not.
func (a Action) HasObject() bool { return a != Restart && a != Upgrade }

// Step is something that a case does once the cluster has settled, such as patching an object or restarting the operator.
type Step struct {
	Do     Action     `json:"do" yaml:"do"`
	Object Ref        `json:"object" yaml:"object,omitempty"`
	Patch  MergePatch `json:"patch" yaml:"patch,omitempty"`
	// Propagation is the propagation policy of a Delete, such as Foreground or Orphan. "" means Background.
	Propagation string `json:"propagation" yaml:"propagation,omitempty"`
}

// Faults is harness.Faults in the form that a case's file holds.
type Faults struct {
	CacheLag     Duration `json:"cacheLag" yaml:"cacheLag,omitempty"`
	Conflicts    int      `json:"conflicts" yaml:"conflicts,omitempty"`
	ServerErrors int      `json:"serverErrors" yaml:"serverErrors,omitempty"`
	Restarts     int      `json:"restarts" yaml:"restarts,omitempty"`
}

// Duration is a time.Duration that is saved as text, such as "1.5s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(strings.Trim(string(data), `"`))
	*d = Duration(parsed)
	return err
}

// Clone returns a copy whose lists may be changed. The patches are still shared with the original.
func (c Case) Clone() Case {
	c.Platform, c.Objects, c.Steps = slices.Clone(c.Platform), slices.Clone(c.Objects), slices.Clone(c.Steps)
	return c
}

// IsZero reports whether the case changes nothing in the scenario.
func (c Case) IsZero() bool {
	return len(c.Platform)+len(c.Objects)+len(c.Steps) == 0 && !c.SecondReplica && c.Faults == Faults{} && c.Seed == nil
}

// String returns the case as YAML, or "" if it changes nothing. Equal cases give equal text.
func (c Case) String() string {
	if c.IsZero() {
		return ""
	}
	return strings.TrimSuffix(string(encode(c)), "\n")
}

// Line gives the case as YAML on one line.
func (c Case) Line() string {
	var node yaml.Node
	must(node.Encode(c))
	node.Style = yaml.FlowStyle
	return strings.Join(strings.Fields(string(encode(&node))), " ")
}

func encode(value any) []byte {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	must(encoder.Encode(value))
	return text.Bytes()
}

func must(err error) {
	if err != nil {
		panic(err) // encoding cannot fail, as a case holds only values decoded from JSON
	}
}
