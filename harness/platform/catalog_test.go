package platform

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestSamplesRoundTrip(t *testing.T) {
	for _, entry := range Catalog() {
		for _, sample := range entry.Samples {
			sample = strings.Replace(sample, "config/policies", "testdata/policies.yaml", 1)
			behavior, err := Parse(sample)
			if err != nil || behavior.String() != sample || !strings.HasPrefix(sample, entry.Name) {
				t.Errorf("Parse(%q) of entry %s = %q, %v", sample, entry.Name, behavior, err)
			}
		}
	}
}

func TestParseFillsInValues(t *testing.T) {
	for selection, want := range map[string]string{
		"pull-secrets":                          "pull-secrets=regcred",
		"image-mirror":                          "image-mirror=mirror.example.com",
		"kubelet=slow":                          "kubelet=slow:1m0s",
		"autopilot=no-bursting,allow-net-admin": Autopilot(NoBursting, AllowNetAdmin).String(),
		"stand-in=Octopus.v1.example.com,plural:octopi": StandIn(
			schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Octopus"}, Plural("octopi")).String(),
	} {
		if got, err := Parse(selection); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", selection, got, err, want)
		}
	}
}

func TestParseExplainsMistakes(t *testing.T) {
	for selection, want := range map[string]string{
		"autopliot":            `unknown platform "autopliot"; did you mean "autopilot"?`,
		"pullSecrets=regcred":  `did you mean "pull-secrets"?`,
		"":                     "the platforms are pull-secrets, limit-range,",
		"autopilot=fast":       `platform autopilot=fast: unknown setting "fast"; it takes no-bursting, allow-net-admin`,
		"autopilot=":           `unknown setting ""`,
		"rancher=2":            "platform rancher=2: it takes no value",
		"version":              "it needs a value (for example, version=v1.31.0)",
		"version=new":          `"new" is not a version`,
		"pull-secrets=Reg_":    "cannot be the name of a Secret",
		"image-mirror=http://": "is not a registry",
		"autoscale-all=many":   "is not a number of replicas",
		"autoscale-all=-1":     "cannot have -1 replicas",
		"kubelet=slow:soon":    "it takes slow, slow:DURATION",
		"kubelet=slow:-1s":     "must be positive",
		"stand-in=Certificate": "Kind.version.group",
		"stand-in=A.v1.apps":   "with a dot in it",
		"absent.yaml":          "absent.yaml: no such file",
		"eks+flx":              `did you mean "flux"?`,
		"policies":             "at least one file",
		"policies=absent.yaml": "absent.yaml",
	} {
		if _, err := Parse(selection); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) failed with %v, want %q", selection, err, want)
		}
	}
}

type inertPlugin struct{}

func (inertPlugin) Name() string { return "inert" }

func TestBadArgumentsAreKeptForTheRun(t *testing.T) {
	secret := OfKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	for _, test := range []struct {
		behavior Behavior
		want     string
	}{
		{PullSecrets(), "platform pull-secrets: name at least one Secret"},
		{Istio(NoBursting), "it takes opt-in"},
		{Mutator[*corev1.Pod]("nil", nil), "its function is nil"},
		{Mutator("", func(*corev1.Pod) {}), "needs a name"},
		{Writer("vague", func(*unstructured.Unstructured) {}), "add platform.OfKind"},
		{StatusWriter("vague", func(client.Object) {}), "add platform.OfKind"},
		{Writer("twice", func(client.Object) {}, secret, secret), "may be given once"},
		{Admission(), "at least one plugin"},
		{Admission(nil), "plugin 1: <nil> is neither"},
		{Admission(inertPlugin{}), "inertPlugin is neither"},
		{StandIn(schema.GroupVersionKind{Group: "example.com", Kind: "Widget"}), `version "" is not valid`},
		{Kubelet(nil), "its function is nil"},
		{Exec(nil), "its function is nil"},
		{Logs(nil), "its function is nil"},
	} {
		if err := test.behavior.parts().Err; err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q has the error %v, want %q", test.behavior, err, test.want)
		}
	}
}

func TestTheMatrixHasEveryFuzzableBehaviourInCellsThatParseReads(t *testing.T) {
	for _, cell := range All() {
		parsed, err := Parse(cell.String())
		if err != nil || cell.parts().Err != nil || parsed.String() != cell.String() || len(parsed.parts().Split()) != strings.Count(cell.String(), "+")+1 {
			t.Errorf("Parse(%q) = %q, %v", cell, parsed, err)
		}
	}
	for _, entry := range Catalog() {
		if want := entry.fuzzableSamples > 0 && entry.Name != "kubelet"; entry.InMatrix != want || entry.Inferred && entry.fuzzableSamples > 0 {
			t.Errorf("%s: in the matrix is %t, with %d fair samples", entry.Name, entry.InMatrix, entry.fuzzableSamples)
		}
	}
}

func TestConflicts(t *testing.T) {
	present := []string{"eks", "istio=opt-in", "calico", "my webhook"}
	for name, want := range map[string]bool{"openshift": true, "istio": true, "linkerd": true, "my webhook": true, "vault": false, "another": false} {
		if got := Conflicts(present, name); got != want {
			t.Errorf("Conflicts(%q, %q) = %t", present, name, got)
		}
	}
	for pair, want := range map[[2]string]bool{{"openshift", "vault"}: true, {"istio", "autopilot"}: true, {"autopilot=allow-net-admin", "istio"}: false} {
		if got := Conflicts(pair[:1], pair[1]); got != want {
			t.Errorf("%q conflict: %t", pair, got)
		}
	}
}

func TestRebase(t *testing.T) {
	for selection, want := range map[string]string{
		"ours.yaml":               "dir/ours.yaml",
		"a+b/ours.JSON=strict":    "dir/a+b/ours.JSON=strict",
		"./platform":              "dir/./platform",
		"eks+policies=a,b.yaml":   "eks+policies=dir/a,dir/b.yaml",
		"eks+ours.yaml":           "eks+dir/ours.yaml",
		"image-mirror=m.io/cache": "image-mirror=m.io/cache",
		"version=v1.31.0+k3s1":    "version=v1.31.0+k3s1",
		"autopliot":               "autopliot",
	} {
		if got := Rebase(selection, func(path string) string { return "dir/" + path }); got != want {
			t.Errorf("Rebase(%q) = %q, want %q", selection, got, want)
		}
	}
}

func TestEveryNameIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/platforms.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range All() {
		if !strings.Contains(string(page), "\n"+cell.String()+"\n") {
			t.Errorf("docs/platforms.md does not list the cell %s", cell)
		}
	}
	for _, entry := range Catalog() {
		if !strings.Contains(string(page), "| `"+entry.Name) {
			t.Errorf("docs/platforms.md has no row for %s", entry.Name)
		}
	}
}
