package engine

import (
	"reflect"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// NewScheme returns a new scheme with the built-in types and the user's. It is a
// copy, since a candidate's setup may add to it while another run reads the user's.
func (p *Plan) NewScheme() *runtime.Scheme {
	own := p.Scheme
	scheme := runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme} {
		if err := add(scheme); err != nil {
			panic(err) // cannot happen: these add built-in types to an empty scheme
		}
	}
	if own == nil {
		return scheme
	}
	versions := map[schema.GroupKind][]runtime.Object{}
	convert := func(from, to any, _ conversion.Scope) error { return own.Convert(from, to, nil) }
	for kind := range own.AllKnownTypes() {
		if kind.Version != runtime.APIVersionInternal && !scheme.IsVersionRegistered(kind.GroupVersion()) {
			metav1.AddToGroupVersion(scheme, kind.GroupVersion())
		}
		if object, err := own.New(kind); err == nil && !scheme.Recognizes(kind) {
			scheme.AddKnownTypeWithName(kind, object)
			scheme.AddTypeDefaultingFunc(object, func(o any) { own.Default(o.(runtime.Object)) })
			for _, other := range versions[kind.GroupKind()] {
				if reflect.TypeOf(other) != reflect.TypeOf(object) {
					// AddConversionFunc fails only for arguments that are not pointers.
					_, _ = scheme.AddConversionFunc(object, other, convert), scheme.AddConversionFunc(other, object, convert)
				}
			}
			versions[kind.GroupKind()] = append(versions[kind.GroupKind()], object)
		}
	}
	return scheme
}

// idleSchemes keeps unmodified schemes for reuse by later runs, since building a scheme can take a tenth of a run's time.
var idleSchemes struct {
	sync.Mutex
	loans []schemeLoan
}

const maxIdleSchemes = 16

// schemeLoan is a scheme that is lent to one run at a time, since building a new one for each run is slow.
type schemeLoan struct {
	// userScheme is the user's Plan.Scheme. scheme is the one that is lent, with the built-in types as well as the user's.
	userScheme, scheme *runtime.Scheme
	// These are the numbers of types that the two schemes had at first. They show whether a type has been added since.
	userTypes, types int
}

func typeCount(scheme *runtime.Scheme) int {
	if scheme == nil {
		return 0
	}
	return len(scheme.AllKnownTypes())
}

func (p *Plan) borrowScheme() schemeLoan {
	idleSchemes.Lock()
	i := slices.IndexFunc(idleSchemes.loans, func(l schemeLoan) bool { return l.userScheme == p.Scheme && l.userTypes == typeCount(p.Scheme) })
	if i >= 0 {
		defer idleSchemes.Unlock()
		loan := idleSchemes.loans[i]
		idleSchemes.loans = slices.Delete(idleSchemes.loans, i, i+1)
		return loan
	}
	idleSchemes.Unlock()
	scheme := p.NewScheme()
	return schemeLoan{p.Scheme, scheme, typeCount(p.Scheme), typeCount(scheme)}
}

// giveBack offers the scheme to later runs, unless a candidate has added types to it. Call it only when no goroutine of this run is left.
func (l schemeLoan) giveBack() {
	if typeCount(l.scheme) != l.types {
		return
	}
	idleSchemes.Lock()
	defer idleSchemes.Unlock()
	if len(idleSchemes.loans) == maxIdleSchemes {
		idleSchemes.loans = slices.Delete(idleSchemes.loans, 0, 1)
	}
	idleSchemes.loans = append(idleSchemes.loans, l)
}
