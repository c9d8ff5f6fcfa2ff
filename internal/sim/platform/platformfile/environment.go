package platformfile

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/netip"
	"reflect"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// activation maps the names of CEL variables, such as "object", to their values for one evaluation. A value
// may be a function, which computes the real value on first use.
type activation map[string]any

var clusterType = cel.OpaqueType("kubesettle.Cluster")

// environment is the CEL environment for a platform file's expressions. It is that of Kubernetes' admission policies, plus
// functions to read other objects, to encode and decode JSON, to hash text, and to make up a loopback IP address.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	text, optional := cel.StringType, cel.OptionalType(cel.DynType)
	unary := func(name string, takes, gives *cel.Type, f func(ref.Val) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.Overload("kubesettle_"+name, []*cel.Type{takes}, gives, cel.UnaryBinding(f)))
	}
	return dynamicadmission.Environment().StoredExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("namespaceObject", cel.DynType),
		cel.Variable("request", cel.DynType), cel.Variable("variables", cel.MapType(text, cel.DynType)),
		cel.Variable("pod", cel.DynType), cel.Variable("item", cel.DynType), cel.Variable("now", cel.TimestampType), cel.Variable("random", text),
		cel.Variable("settings", cel.ListType(text)), cel.Variable("cluster", clusterType),
		cel.Function("get", cel.MemberOverload("kubesettle_get", []*cel.Type{clusterType, text, text, text}, optional, cel.FunctionBinding(clusterGet))),
		cel.Function("list", cel.MemberOverload("kubesettle_list", []*cel.Type{clusterType, text, text}, cel.ListType(cel.DynType), cel.FunctionBinding(clusterList))),
		unary("toJSON", cel.DynType, text, toJSON), unary("fromJSON", text, optional, fromJSON),
		unary("sha256", text, text, sha256Hex), unary("loopback", text, text, loopbackAddress))
})

// cluster is the value of the CEL variable "cluster", through which expressions get and list stored objects.
type cluster struct{ reader admission.Reader }

func (cluster) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("cluster has no value")
}
func (cluster) ConvertToType(ref.Type) ref.Val { return types.NewErr("cluster has no value") }
func (cluster) Equal(ref.Val) ref.Val          { return types.False }
func (cluster) Type() ref.Type                 { return clusterType }
func (c cluster) Value() any                   { return c }

func clusterGet(args ...ref.Val) ref.Val {
	kind, err := parseKind(stringOf(args[1]))
	if err != nil {
		return types.WrapErr(err)
	}
	if reader := args[0].(cluster).reader; reader != nil {
		if object := reader.Get(kind, stringOf(args[2]), stringOf(args[3])); object != nil {
			return types.OptionalOf(celValueOf(object))
		}
	}
	return types.OptionalNone
}

func clusterList(args ...ref.Val) ref.Val {
	kind, err := parseKind(stringOf(args[1]))
	if err != nil {
		return types.WrapErr(err)
	}
	var objects []ref.Val
	if reader := args[0].(cluster).reader; reader != nil {
		for _, object := range reader.List(kind, stringOf(args[2])) {
			objects = append(objects, celValueOf(object))
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, objects)
}

// celValueOf returns an object as a CEL value, or null for nil.
func celValueOf(object client.Object) ref.Val {
	if object == nil {
		return types.NullValue
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.DefaultTypeAdapter.NativeToValue(content)
}

func stringOf(value ref.Val) string { return string(value.(types.String)) }

func toJSON(value ref.Val) ref.Val {
	data, err := toUnstructured(value)
	if err != nil {
		return types.WrapErr(err)
	}
	encoded, err := json.Marshal(data)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(encoded)
}

func fromJSON(value ref.Val) ref.Val {
	var data any
	if json.Unmarshal([]byte(stringOf(value)), &data) != nil {
		return types.OptionalNone
	}
	return types.OptionalOf(types.DefaultTypeAdapter.NativeToValue(data))
}

func sha256Hex(value ref.Val) ref.Val {
	sum := sha256.Sum256([]byte(stringOf(value)))
	return types.String(hex.EncodeToString(sum[:]))
}

// loopbackAddress hashes a string to an IP address in 127.0.0.0/8. An operator that connects to
// such a made-up address sends nothing out of the machine.
func loopbackAddress(seed ref.Val) ref.Val {
	sum := sha256.Sum256([]byte(stringOf(seed)))
	return types.String(netip.AddrFrom4([4]byte{127, 1 + sum[0]%254, sum[1], 1 + sum[2]%254}).String())
}
