package autopilot

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type resizeCase struct {
	name    string
	rules   Rules
	kind    string
	in, out []string
	options []templateOption
}

func (s resizeCase) run(t *testing.T) {
	object := buildWorkload(s.kind, podOf(s.in...), s.options...)
	s.rules.Mutate(object, true)
	expectSizes(t, specOf(object), s.out...)
}

func expectSizes(t *testing.T, spec *corev1.PodSpec, sizes ...string) {
	t.Helper()
	expected := podOf(sizes...)
	got, _ := json.Marshal(resourcesOf(spec))
	want, _ := json.Marshal(resourcesOf(&expected))
	if string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func stringList(sizes ...string) []string { return sizes }

// Each case gives a workload's resources before and after Autopilot, as seen on a real cluster or documented by Google. Where the source
// shows only some of the figures, the others are derived from Autopilot's rules.
func TestKnownVectors(t *testing.T) {
	for _, s := range []resizeCase{
		{"V1 under the minimum", legacy, "StatefulSet", stringList("100m/100Mi 1/500Mi"), stringList("250m/512Mi/1Gi ="), nil},
		{"V2 no resources", legacy, "StatefulSet", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"V2 Job", legacy, "Job", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"V2 CronJob", legacy, "CronJob", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"V3 no resources", noBursting, "Deployment", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"V4 under the minimum", noBursting, "Pod", stringList("200m/10Mi ="), stringList("250m/512Mi/1Gi ="), nil},
		{"V5 no resources", noBursting, "Pod", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"V6 ratio, then rounding", noBursting, "Deployment", stringList("1/10Gi"), stringList("1750m/10Gi/1Gi ="), nil},
		{"V7a rounding", noBursting, "Deployment", stringList("800m/2Gi"), stringList("1/2Gi/1Gi ="), nil},
		{"V7b limits are lowered", noBursting, "Deployment", stringList("500m/2Gi 1/4Gi"), stringList("500m/2Gi/1Gi ="), nil},
		{"V8 init storage", noBursting, "Pod", stringList("init 500m/1Gi", "500m/2Gi", "500m/2Gi"), stringList("init 500m/1Gi/2Gi =", "500m/2Gi/1Gi =", "500m/2Gi/1Gi ="), nil},
		{"V9 init limits", noBursting, "Pod", stringList("init 100m/10Mi 100m/50Mi", ""), stringList("init 100m/10Mi/1Gi =", "500m/2Gi/1Gi ="), nil},
		{"V10 the first container takes the increase", noBursting, "Deployment", stringList("190m/500Mi", "50m/100Mi", "20m/100Mi"), stringList("430m/500Mi/1Gi =", "50m/100Mi/1Gi =", "20m/100Mi/1Gi ="), nil},
		{"V11 CPU alone", bursting, "Deployment", stringList("100m 1"), stringList("100m/103Mi/1Gi 1/-/1Gi"), nil},
		{"V12 no resources", bursting, "Deployment", stringList(""), stringList("500m/2Gi/1Gi -/-/1Gi"), nil},
		{"V13 memory under the ratio", bursting, "Deployment", stringList("100m/100Mi/1Gi 500m/500Mi/1Gi"), stringList("100m/103Mi/1Gi 500m/500Mi/1Gi"), nil},
		{"V14 only storage is missing", bursting, "Deployment", stringList("250m/512Mi ="), stringList("250m/512Mi/1Gi ="), nil},
		// On the real cluster, the second container got no ephemeral-storage request, for an unknown reason. This case expects
		// the documented default of 1Gi.
		{"V15 memory alone", bursting, "Deployment", stringList("-/500Mi =", "-/12Mi -/26Mi"), stringList("76m/578Mi/1Gi -/578Mi/1Gi", "500m/12Mi/1Gi -/26Mi/1Gi"), nil},
		{"V16 bursting", bursting, "Pod", stringList("4/1Gi/10Mi"), stringList("4/4Gi/10Mi -/-/10Mi"), nil},
		{"V16 no bursting", noBursting, "Pod", stringList("4/1Gi/10Mi"), stringList("4/4Gi/10Mi ="), nil},
		{"V17 Scale-Out", noBursting, "Pod", stringList("1/16Gi"), stringList("4/16Gi/1Gi ="), []templateOption{withNodeSelector(classLabel, "Scale-Out")}},
	} {
		t.Run(s.name, s.run)
	}
}

func TestSizingRules(t *testing.T) {
	with := func(options ...templateOption) []templateOption { return options }
	balanced, scaleOut := withNodeSelector(classLabel, "Balanced"), withNodeAffinity(classLabel, "Scale-Out")
	for _, s := range []resizeCase{
		{"a limit becomes the request", bursting, "Pod", stringList("- 1/2Gi/2Gi"), stringList("1/2Gi/2Gi ="), nil},
		{"a request drops to its limit", bursting, "Pod", stringList("2/4Gi 1/2Gi"), stringList("1/2Gi/1Gi ="), nil},
		{"zero counts as absent", bursting, "Pod", stringList("0/0"), stringList("500m/2Gi/1Gi -/-/1Gi"), nil},
		{"bursting minimum", bursting, "Pod", stringList("1m/1Mi/1Mi"), stringList("50m/52Mi/10Mi -/-/10Mi"), nil},
		{"rounding CPU raises memory again", noBursting, "Pod", stringList("800m/820Mi"), stringList("1/1Gi/1Gi ="), nil},
		{"the storage limit equals the request", bursting, "Pod", stringList("1/2Gi/1Gi -/-/5Gi"), stringList("1/2Gi/1Gi -/-/1Gi"), nil},
		{"primary container", noBursting, "Job", stringList("100m/256Mi", "100m/256Mi"), stringList("100m/256Mi/1Gi =", "150m/256Mi/1Gi ="), with(withAnnotation(primaryContainerAnnotation, "c1"))},
		{"2021 has no primary container", legacy, "Job", stringList("100m/256Mi", "100m/256Mi"), stringList("150m/256Mi/1Gi =", "100m/256Mi/1Gi ="), with(withAnnotation(primaryContainerAnnotation, "c1"))},
		{"init containers get the sum", bursting, "Pod", stringList("init 0", "1/2Gi", "1/1Gi"), stringList("init 2/3Gi/2Gi -/-/2Gi", "1/2Gi/1Gi -/-/1Gi", "1/1Gi/1Gi -/-/1Gi"), nil},
		{"Balanced minimum", bursting, "Pod", stringList("10m/10Mi"), stringList("250m/512Mi/1Gi -/-/1Gi"), with(balanced)},
		{"Balanced ratio", bursting, "Pod", stringList("1/16Gi"), stringList("2/16Gi/1Gi -/-/1Gi"), with(balanced)},
		{"Balanced default when separated", bursting, "Pod", stringList(""), stringList("2/8Gi/1Gi -/-/1Gi"), with(balanced, withWorkloadSeparation)},
		{"Scale-Out by affinity", bursting, "Pod", stringList("10m/10Mi"), stringList("250m/1Gi/1Gi -/-/1Gi"), with(scaleOut)},
		{"Scale-Out between whole MiB", bursting, "Pod", stringList("251m/1Gi"), stringList("251m/1029Mi/1Gi -/-/1Gi"), with(scaleOut)},
		{"Performance has no defaults", bursting, "Pod", stringList(""), stringList("-/-/1Gi ="), with(withNodeSelector(classLabel, "Performance"))},
		{"a GPU Pod has no minimum", bursting, "Pod", stringList("1m/1Mi"), stringList("1m/1Mi/1Gi -/-/1Gi"), with(withNodeSelector(acceleratorLabel, "nvidia-l4"))},
		{"workload separation", bursting, "Pod", stringList("50m/52Mi"), stringList("500m/512Mi/1Gi -/-/1Gi"), with(withWorkloadSeparation)},
		{"extended duration", bursting, "Job", stringList("50m/52Mi"), stringList("500m/512Mi/1Gi -/-/1Gi"), with(withAnnotation(safeToEvictAnnotation, "false"))},
		{"anti-affinity is not raised", bursting, "Pod", stringList("50m/52Mi"), stringList("50m/52Mi/1Gi -/-/1Gi"), with(withAntiAffinity)},
		{"DaemonSet defaults", bursting, "DaemonSet", stringList(""), stringList("50m/100Mi/100Mi -/-/100Mi"), nil},
		{"DaemonSet minimum", noBursting, "DaemonSet", stringList("1m/1Mi/1Mi", "1m/1Mi/1Mi"), stringList("9m/9Mi/10Mi =", "1m/1Mi/10Mi ="), nil},
		{"a DaemonSet's Pod", bursting, "DaemonSet Pod", stringList("1m/1Mi"), stringList("1m/2Mi/100Mi -/-/100Mi"), nil},
		{"2021 scales storage down", legacy, "Pod", stringList("1/2Gi/20Gi", "1/2Gi/20Gi"), stringList("1/2Gi/5Gi =", "1/2Gi/5Gi ="), nil},
		{"today leaves ReplicaSets alone", bursting, "ReplicaSet", stringList(""), stringList(""), nil},
		{"2021 does not", legacy, "ReplicaSet", stringList(""), stringList("500m/2Gi/1Gi ="), nil},
		{"a negative request is left for validation", bursting, "Pod", stringList("-1/1Gi"), stringList("-1/1Gi"), nil},
		{"so is a Pod with no containers", bursting, "Pod", nil, nil, nil},
	} {
		t.Run(s.name, s.run)
	}
}

func TestInitContainersGetCPUAndMemoryOnlyAtCreation(t *testing.T) {
	deployment := buildWorkload("Deployment", podOf("init ", "1/2Gi"))
	bursting.Mutate(deployment, false)
	expectSizes(t, specOf(deployment), "init -/-/1Gi =", "1/2Gi/1Gi -/-/1Gi")
}

func TestGPULimitIsKept(t *testing.T) {
	spec := podOf("")
	setQuantity(&spec.Containers[0].Resources.Limits, gpu, resource.MustParse("1"))
	pod := buildWorkload("Pod", spec)
	noBursting.Mutate(pod, true)
	if got := specOf(pod).Containers[0].Resources; amount(got.Limits, gpu) != 1 || amount(got.Requests, cpu) != 0 {
		t.Errorf("got %v, want one GPU and no default CPU", got)
	}
}
