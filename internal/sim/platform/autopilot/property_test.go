package autopilot

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomSizes(random *rand.Rand) string {
	figure := func(units ...string) string {
		magnitude := pick(random, 10, 300, 3000, 20000)
		return pick(random, "-", "-", "0", fmt.Sprint(random.IntN(magnitude), pick(random, units...)), fmt.Sprint(random.IntN(magnitude), units[0]))
	}
	list := func() string {
		return strings.Join(stringList(figure("m"), figure("Mi", "M", "Ki"), figure("Mi", "M")), "/")
	}
	return list() + " " + pick(random, "", "=", list())
}

func randomWorkload(random *rand.Rand) client.Object {
	var sizes []string
	for range random.IntN(3) {
		sizes = append(sizes, "init "+randomSizes(random))
	}
	for range 1 + random.IntN(3) {
		sizes = append(sizes, randomSizes(random))
	}
	nothing := func(*corev1.PodTemplateSpec) {}
	return buildWorkload(pick(random, "Pod", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"), podOf(sizes...),
		withNodeSelector(classLabel, pick(random, "", "", "Balanced", "Scale-Out", "Performance")),
		pick(random, nothing, nothing, withWorkloadSeparation, withAntiAffinity, withAnnotation(safeToEvictAnnotation, "false"), withNodeSelector(preemptibleLabel, "true")),
		pick(random, nothing, withAnnotation(primaryContainerAnnotation, "absent"), withAnnotation(primaryContainerAnnotation, "c2")))
}

func TestOutputIsStableAndObeysTheRules(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		rules, object := pick(random, bursting, noBursting, legacy), randomWorkload(random)
		input, _ := json.Marshal(resourcesOf(specOf(object)))
		rules.Mutate(object, true)
		w, _ := rules.workloadOf(object)
		if problems := append(idempotenceProblems(rules, w), brokenRules(rules, w)...); len(problems) > 0 {
			output, _ := json.Marshal(resourcesOf(w.spec))
			t.Fatalf("seed %d, %+v, %s: %s\n in: %s\nout: %s", seed, rules, w.kind, problems, input, output)
		}
	}
}

// idempotenceProblems calls Mutate again on an object that is already mutated, and on a Pod made from that object's template. Any further
// change or warning is a problem.
func idempotenceProblems(rules Rules, w workload) (problems []string) {
	kind := "Pod"
	if w.isFromDaemonSet() {
		kind = "DaemonSet Pod"
	}
	template := corev1.PodTemplateSpec{Spec: *w.spec}
	template.Annotations = w.podAnnotations
	for _, next := range []client.Object{w.object, objectOf(kind, template)} {
		again := next.DeepCopyObject().(client.Object)
		if warnings := rules.Mutate(again, next != w.object); len(warnings) > 0 || !equality.Semantic.DeepEqual(next, again) {
			problems = append(problems, fmt.Sprintf("a second pass over the %T changes it, or warns %q", next, warnings))
		}
	}
	return problems
}

func brokenRules(rules Rules, w workload) (problems []string) {
	require := func(holds bool, rule string) {
		if !holds {
			problems = append(problems, "breaks the rule: "+rule)
		}
	}
	c := rules.classOf(w)
	millicores, bytes := totalRequests(w.spec, cpu), totalRequests(w.spec, memory)
	require(millicores >= c.minimum.cpu && bytes >= c.minimum.memory && totalRequests(w.spec, storage) >= minStorage, "minimums")
	require(!rules.Legacy || totalRequests(w.spec, storage) <= maxStorage, "storage is scaled down")
	if c.hasRatio() {
		require(bytes*1000 >= millicores*c.minRatio*mi, "enough memory for the CPU")
		require((bytes-mi)*1000 < millicores*c.maxRatio*mi, "enough CPU for the memory, to within a MiB")
		require(rules.bursting() || millicores%250 == 0, "CPU in steps of 250m")
	}
	for _, container := range podspec.Containers(w.spec) {
		for _, name := range managedResources {
			_, limited := container.Resources.Limits[name]
			request, limit := requestAmount(container, name), amount(container.Resources.Limits, name)
			require(!limited || limit >= request, "no request is over its limit")
			require(rules.bursting() && name != storage || limit == request, "limits equal requests")
			require(request > 0 || c.defaults == cpuAndMemory{} && name != storage, "every resource is requested")
		}
	}
	return problems
}
