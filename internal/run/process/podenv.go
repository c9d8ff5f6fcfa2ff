package process

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

var (
	envVarReference       = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	labelOrAnnotationPath = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.*)'\]$`)
	// entrypointWrappers are programs that only start the next word of a container's command, as in "tini /manager".
	entrypointWrappers = []string{"tini", "tini-static", "dumb-init", "catatonit", "env", "go-runner", "entrypoint.sh", "docker-entrypoint.sh"}
)

// containerEnv works out a container's variables by the kubelet's rules.
type containerEnv struct {
	reader controller.Reader
	pod    *pod

	variables []string
	values    map[string]string
	// missing describes the ConfigMaps, Secrets and keys that the container requires and the cluster lacks.
	missing []string
}

func (e *containerEnv) resolve() {
	e.values = map[string]string{}
	e.set("HOSTNAME", e.pod.Name)
	for _, source := range e.pod.container.EnvFrom {
		var data map[string]string
		if ref := source.ConfigMapRef; ref != nil {
			data = e.data("ConfigMap", ref.Name, ref.Optional)
		} else if ref := source.SecretRef; ref != nil {
			data = e.data("Secret", ref.Name, ref.Optional)
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			e.set(source.Prefix+key, data[key])
		}
	}
	for _, variable := range e.pod.container.Env {
		if value, ok := e.valueOf(variable); ok {
			e.set(variable.Name, value)
		}
	}
}

func (e *containerEnv) set(name, value string) {
	e.values[name], e.variables = value, append(e.variables, name+"="+value)
}

func (e *containerEnv) valueOf(variable corev1.EnvVar) (string, bool) {
	switch from := variable.ValueFrom; {
	case from == nil:
		return envVarReference.ReplaceAllStringFunc(variable.Value, e.expand), true
	case from.FieldRef != nil:
		return e.fieldRefValue(from.FieldRef.FieldPath), true
	case from.ResourceFieldRef != nil:
		return e.resourceFieldRefValue(from.ResourceFieldRef)
	case from.ConfigMapKeyRef != nil:
		return e.keyRefValue("ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	case from.SecretKeyRef != nil:
		return e.keyRefValue("Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	}
	return "", false
}

// expand replaces one $(NAME) with the value of that variable, as a kubelet does. An undefined name stays as it is, and $$ becomes
// $.
func (e *containerEnv) expand(match string) string {
	if match == "$$" {
		return "$"
	}
	if value, known := e.values[match[2:len(match)-1]]; known {
		return value
	}
	return match
}

// arguments returns the arguments that the container passes to the operator's program. For the command "tini
// /manager --v=2", that is "--v=2".
func (e *containerEnv) arguments(program string) []string {
	words := slices.Concat(e.pod.container.Command, e.pod.container.Args)
	if command := e.pod.container.Command; len(command) > 0 {
		at := slices.IndexFunc(command, func(word string) bool { return path.Base(word) == program })
		if at == 1 && command[at] == program && !slices.Contains(entrypointWrappers, path.Base(command[0])) {
			at = 0 // in "/operator manager", the word "manager" is a subcommand, even if the program under test has that name too
		}
		if at < 0 && slices.Contains([]string{"sh", "bash", "ash"}, path.Base(command[0])) {
			return nil // the container runs a shell, so its arguments are not meant for the operator's program
		}
		if at < 0 && slices.Contains(command, "--") {
			at = min(slices.Index(command, "--")+1, len(words)-1)
		}
		words = words[max(at, 0)+1:]
	}
	for i, word := range words {
		words[i] = envVarReference.ReplaceAllStringFunc(word, e.expand)
	}
	return words
}

func (e *containerEnv) fieldRefValue(path string) string {
	if whole, ok := map[string]map[string]string{"metadata.labels": e.pod.Labels, "metadata.annotations": e.pod.Annotations}[path]; ok {
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(whole)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, whole[key]))
		}
		return strings.Join(lines, "\n")
	}
	if match := labelOrAnnotationPath.FindStringSubmatch(path); match != nil {
		return map[string]map[string]string{"labels": e.pod.Labels, "annotations": e.pod.Annotations}[match[1]][match[2]]
	}
	if strings.HasPrefix(path, "status.") {
		return "127.0.0.1" // the downward API's status fields are all IP addresses, and the binary is on loopback
	}
	return map[string]string{
		"metadata.name": e.pod.Name, "metadata.namespace": e.pod.Namespace, "metadata.uid": string(e.pod.UID),
		"spec.nodeName": e.pod.Spec.NodeName, "spec.serviceAccountName": cmp.Or(e.pod.Spec.ServiceAccountName, "default"),
	}[path]
}

// resourceFieldRefValue returns the value of a resourceFieldRef, such as limits.memory. It returns false for a limit that is not
// set; a real kubelet would use the Node's capacity there.
func (e *containerEnv) resourceFieldRefValue(ref *corev1.ResourceFieldSelector) (string, bool) {
	resources := e.pod.container.Resources
	if at := slices.IndexFunc(e.pod.template.Containers, func(c corev1.Container) bool { return c.Name == ref.ContainerName }); at >= 0 {
		resources = e.pod.template.Containers[at].Resources
	}
	section, name, _ := strings.Cut(ref.Resource, ".")
	quantity, set := resources.Limits[corev1.ResourceName(name)]
	if request, requested := resources.Requests[corev1.ResourceName(name)]; section == "requests" && requested {
		quantity = request
	}
	divisor := cmp.Or(ref.Divisor.MilliValue(), 1000)
	return strconv.FormatFloat(math.Ceil(float64(quantity.MilliValue())/float64(divisor)), 'f', 0, 64), set || section == "requests"
}

func (e *containerEnv) keyRefValue(kind, name, key string, optional *bool) (string, bool) {
	data := e.data(kind, name, optional)
	value, found := data[key]
	if data != nil && !found && !ptr.Deref(optional, false) {
		e.missing = append(e.missing, fmt.Sprintf("the key %s of %s %s/%s", key, kind, e.pod.Namespace, name))
	}
	return value, found
}

// data returns the contents of a ConfigMap or Secret, or nil if there is no such object.
func (e *containerEnv) data(kind, name string, optional *bool) map[string]string {
	data := map[string]string{}
	switch object := e.reader.Get(schema.GroupKind{Kind: kind}, e.pod.Namespace, name).(type) {
	case *corev1.ConfigMap:
		maps.Copy(data, object.Data)
	case *corev1.Secret:
		for key, value := range object.Data {
			data[key] = string(value)
		}
	default:
		if !ptr.Deref(optional, false) {
			e.missing = append(e.missing, fmt.Sprintf("the variables from %s %s/%s", kind, e.pod.Namespace, name))
		}
		return nil
	}
	return data
}
