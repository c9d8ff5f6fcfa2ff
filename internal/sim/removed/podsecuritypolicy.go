package removed

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PodSecurityPolicy is the API version in which PodSecurityPolicies are stored. The
// kind was removed with no successor, so this is its last version.
var PodSecurityPolicy = schema.GroupVersionKind{Group: "policy", Version: "v1beta1", Kind: "PodSecurityPolicy"}

// PodSecurityPolicyDefinition is a CRD, as JSON, from which the simulator takes PodSecurityPolicy's defaulting and main validation
// rules. The schema has a status only because the simulator adds one to every built-in object. Clients never see that status.
const PodSecurityPolicyDefinition = `{"spec": {
"group": "policy", "names": {"kind": "PodSecurityPolicy"}, "scope": "Cluster",
"versions": [{"name": "v1beta1", "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {
	"status": {"type": "object"},
	"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "required": ["seLinux", "runAsUser", "supplementalGroups", "fsGroup"], "properties": {
		"allowPrivilegeEscalation": {"type": "boolean", "default": true},
		"seLinux": ` + strategySchemaPrefix + `["MustRunAs", "RunAsAny"]}}},
		"runAsUser": ` + strategySchemaPrefix + `["MustRunAs", "MustRunAsNonRoot", "RunAsAny"]}}},
		"runAsGroup": ` + strategySchemaPrefix + `["MayRunAs", "MustRunAs", "RunAsAny"]}}},
		"supplementalGroups": ` + strategySchemaPrefix + `["MayRunAs", "MustRunAs", "RunAsAny"]}}},
		"fsGroup": ` + strategySchemaPrefix + `["MayRunAs", "MustRunAs", "RunAsAny"]}}}}}}}}}]}}`

const strategySchemaPrefix = `{"type": "object", "x-kubernetes-preserve-unknown-fields": true, "required": ["rule"], "properties": {"rule": {"type": "string", "enum": `

// podSecurityPolicy is the Go type for encoding and decoding a PodSecurityPolicy, which k8s.io/api no longer has.
type podSecurityPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata" number:"1"`
	Spec              podSecurityRules `json:"spec" number:"2"`
}

type podSecurityRules struct {
	Privileged                      bool            `json:"privileged,omitempty" number:"1"`
	DefaultAddCapabilities          []string        `json:"defaultAddCapabilities,omitempty" number:"2"`
	RequiredDropCapabilities        []string        `json:"requiredDropCapabilities,omitempty" number:"3"`
	AllowedCapabilities             []string        `json:"allowedCapabilities,omitempty" number:"4"`
	Volumes                         []string        `json:"volumes,omitempty" number:"5"`
	HostNetwork                     bool            `json:"hostNetwork,omitempty" number:"6"`
	HostPorts                       []numberRange   `json:"hostPorts,omitempty" number:"7"`
	HostPID                         bool            `json:"hostPID,omitempty" number:"8"`
	HostIPC                         bool            `json:"hostIPC,omitempty" number:"9"`
	SELinux                         seLinuxStrategy `json:"seLinux" number:"10"`
	RunAsUser                       idStrategy      `json:"runAsUser" number:"11"`
	SupplementalGroups              idStrategy      `json:"supplementalGroups" number:"12"`
	FSGroup                         idStrategy      `json:"fsGroup" number:"13"`
	ReadOnlyRootFilesystem          bool            `json:"readOnlyRootFilesystem,omitempty" number:"14"`
	DefaultAllowPrivilegeEscalation *bool           `json:"defaultAllowPrivilegeEscalation,omitempty" number:"15"`
	AllowPrivilegeEscalation        *bool           `json:"allowPrivilegeEscalation,omitempty" number:"16"`
	AllowedHostPaths                []hostPath      `json:"allowedHostPaths,omitempty" number:"17"`
	AllowedFlexVolumes              []flexDriver    `json:"allowedFlexVolumes,omitempty" number:"18"`
	AllowedUnsafeSysctls            []string        `json:"allowedUnsafeSysctls,omitempty" number:"19"`
	ForbiddenSysctls                []string        `json:"forbiddenSysctls,omitempty" number:"20"`
	AllowedProcMountTypes           []string        `json:"allowedProcMountTypes,omitempty" number:"21"`
	RunAsGroup                      *idStrategy     `json:"runAsGroup,omitempty" number:"22"`
	AllowedCSIDrivers               []csiDriver     `json:"allowedCSIDrivers,omitempty" number:"23"`
	RuntimeClass                    *runtimeClasses `json:"runtimeClass,omitempty" number:"24"`
}

type numberRange struct {
	Min int64 `json:"min" number:"1"`
	Max int64 `json:"max" number:"2"`
}

type idStrategy struct {
	Rule   string        `json:"rule" number:"1"`
	Ranges []numberRange `json:"ranges,omitempty" number:"2"`
}

type seLinuxStrategy struct {
	Rule    string                 `json:"rule" number:"1"`
	Options *corev1.SELinuxOptions `json:"seLinuxOptions,omitempty" number:"2"`
}

type hostPath struct {
	PathPrefix string `json:"pathPrefix,omitempty" number:"1"`
	ReadOnly   bool   `json:"readOnly,omitempty" number:"2"`
}

type flexDriver struct {
	Driver string `json:"driver" number:"1"`
}

type csiDriver struct {
	Name string `json:"name" number:"1"`
}

type runtimeClasses struct {
	Allowed []string `json:"allowedRuntimeClassNames" number:"1"`
	Default *string  `json:"defaultRuntimeClassName,omitempty" number:"2"`
}

func (p *podSecurityPolicy) DeepCopyObject() runtime.Object { return copyOf(p) }
func (p *podSecurityPolicy) Marshal() ([]byte, error)       { return marshalFields(p) }
func (p *podSecurityPolicy) Unmarshal(data []byte) error    { return unmarshalFields(data, p) }
func (p *podSecurityPolicy) Size() int                      { return sizeOf(p) }
