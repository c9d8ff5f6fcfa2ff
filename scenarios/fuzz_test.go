package scenarios_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

var (
	fuzzSeeds = flag.Uint64("fuzz-seeds", 1, "rediscover each loop from this many seeds")
	fuzzAll   = flag.Bool("fuzz-all", false, "also search the loops and twins that take longer")
)

// minimalCases holds, for each loop, the smallest change to its scenario that sets it off. The fuzzer must shrink what it finds to that
// change.
var minimalCases = map[string]string{
	"pull-secrets":           onPlatform("pull-secrets=regcred"),
	"autopilot-2021":         onPlatform("autopilot-2021"),
	"autopilot-job":          onPlatform("autopilot"),
	"autopilot-deployment":   onPlatform("autopilot"),
	"wiped-default":          withSpec("HostedCluster shop/guest", "infrastructure: None"),
	"wiped-default-on-timer": withSpec("HostedCluster shop/guest", "infrastructure: None"),
	"wiped-schema-default":   withSpec("HostedCluster shop/guest", "infrastructure: None"),

	"probe-defaults":            withSpec("App shop/web", "healthPath: /alpha"),
	"gated-field":               withSpec("App shop/web", "maxUnavailable: 1"),
	"quantity-as-text":          withSpec("App shop/web", "cpu: 1000m"),
	"map-order":                 withSpec("App shop/web", "scratch:", "  alpha: alpha", "  beta: beta"),
	"replicas-under-autoscaler": withSpec("App shop/web", "autoscaling:", "  max: 2", "  min: 1"),
	"eks-identity":              onPlatform("eks"),
	"istio-sidecar":             onPlatform("istio=no-native-sidecar"),
	"mirrored-image":            onPlatform("image-mirror=mirror.example.com"),
	"reset-ca-bundle":           onPlatform("openshift"),
	"rancher-annotation":        onPlatform("rancher"),
	"aks-selector":              onPlatform("aks"),
	"ignored-deletion":          "steps:\n- do: delete\n  object: App shop/web\n  propagation: Foreground",
}

// equallyMinimal lists other cases that are as small as a loop's entry in minimalCases. For example, any sidecar sets off istio-sidecar.
var equallyMinimal = map[string][]string{"istio-sidecar": {onPlatform("vault"), onPlatform("linkerd=no-native-sidecar")}}

// fuzzedByDefault names the loops that are fuzzed without the flag -fuzz-all. Those after the first three come from package catalogue.
var fuzzedByDefault = []string{
	"pull-secrets", "autopilot-2021", "wiped-default",
	"probe-defaults", "gated-field", "eks-identity", "istio-sidecar", "mirrored-image", "reset-ca-bundle", "rancher-annotation", "aks-selector",
}

func onPlatform(name string) string { return "platform:\n- " + name }

func withSpec(object string, lines ...string) string {
	return "objects:\n- object: " + object + "\n  patch:\n    spec:\n      " + strings.Join(lines, "\n      ")
}

// Given a broken operator in a scenario that converges, the fuzzer must find the change that sets the loop off, and shrink
// it to the one in minimalCases. It must succeed with at least 19 of 20 seeds.
func TestFuzzRediscovers(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	skipInRealTime(t, true)
	found := 0
	for _, loop := range slices.Concat(scenarios.Loops(), catalogue.Loops()) {
		want, ok := minimalCases[loop.Name]
		if !ok {
			continue
		}
		if found++; !*fuzzAll && !slices.Contains(fuzzedByDefault, loop.Name) {
			continue
		}
		inParallel(t, loop.Name, func(t *testing.T) {
			base := loop.Base(false)
			base.SkipCause, base.Strict = true, loop.Want.Warning
			var missed uint64
			var cases []int
			for seed := range *fuzzSeeds {
				result, err := fuzz.Run(t.Context(), base, append(extraPlatforms(loop), fuzz.Seed(seed), fuzz.FailFast())...)
				if err != nil {
					t.Fatal(err)
				}
				cases = append(cases, result.Search.Cases+result.Search.Discarded)
				equal := slices.Contains(equallyMinimal[loop.Name], result.Search.Trigger)
				if diff := cmp.Diff(want, result.Search.Trigger); diff != "" && !equal || !isWanted(result, loop.Want) {
					missed++
					t.Logf("seed %d: the trigger (-want +got):\n%s\n%s", seed, diff, result)
				}
			}
			slices.Sort(cases)
			t.Logf("%s: found and shrunk in %d of %d seeds, after %d cases at the median and %d at most",
				loop.Name, *fuzzSeeds-missed, *fuzzSeeds, cases[len(cases)/2], cases[len(cases)-1])
			if missed*20 > *fuzzSeeds {
				t.Error("want 19 in 20")
			}
		})
	}
	if found != len(minimalCases) {
		t.Errorf("%d of the minimal cases belong to no loop", len(minimalCases)-found)
	}
}

// extraPlatforms returns the option that adds platform.Autopilot2021 to the search, if the loop needs it. The fuzzer does
// not try that platform by default.
func extraPlatforms(loop scenarios.Loop) []fuzz.Option {
	if minimalCases[loop.Name] != onPlatform("autopilot-2021") {
		return nil
	}
	return []fuzz.Option{fuzz.Platforms(platform.EKS(), platform.Istio(), platform.Autopilot(), platform.Autopilot2021())}
}

func isWanted(result *reports.Result, want scenarios.Want) bool {
	return len(result.Findings) == 1 && result.Findings[0].Type == want.Finding && (want.Kind == "" || result.Findings[0].Object.Kind == want.Kind)
}

// The fixed operators must survive fuzzing. For a longer search, set -kubesettle.fuzz.time or -kubesettle.fuzz.cases.
func TestFuzzFindsNothingInTheTwins(t *testing.T) {
	skipInRealTime(t, true)
	loops := []scenarios.Loop{scenarios.PullSecrets(), scenarios.Autopilot2021(), scenarios.WipedDefault()}
	if *fuzzAll {
		loops = scenarios.Loops()
	}
	for _, loop := range loops {
		inParallel(t, loop.Name, func(t *testing.T) { fuzz.Check(t, loop.Base(true), fuzz.Cases(20), fuzz.SaveIn("")) })
	}
}
