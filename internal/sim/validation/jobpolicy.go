package validation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func checkFailureRules(p fieldValidator, spec *batchv1.JobSpec) {
	p.maxItems(len(spec.PodFailurePolicy.Rules), 20)
	for i, rule := range spec.PodFailurePolicy.Rules {
		at := p.index(i)
		at.child("onPodConditions").maxItems(len(rule.OnPodConditions), 20)
		requiredOneOf(at.child("action"), rule.Action, batchv1.PodFailurePolicyActionCount,
			batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			at.child("action").invalid(rule.Action, "requires the backoffLimitPerIndex to be set")
		}
		if rule.OnExitCodes != nil {
			checkExitCodes(at.child("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
		}
		for j, pattern := range rule.OnPodConditions {
			condition := at.child("onPodConditions").index(j)
			condition.child("type").checkFormat(string(pattern.Type), qualifiedName)
			oneOf(condition.child("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
		if countSet(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) != 1 {
			at.invalid(field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
		}
	}
}

func checkExitCodes(p fieldValidator, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.PodSpec) {
	requiredOneOf(p.child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil && !hasContainer(pod, *name) {
		p.child("containerName").invalid(*name, "must be one of the container or initContainer names in the pod template")
	}
	if len(codes.Values) == 0 || !slices.IsSorted(codes.Values) {
		p.child("values").invalid(codes.Values, "must be ordered, and hold at least one value")
	}
	p.child("values").maxItems(len(codes.Values), 255)
	var listed seenValues[int32]
	for i, code := range codes.Values {
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			p.child("values").index(i).invalid(code, "must not be 0 for the In operator")
		}
		listed.checkUnique(p.child("values").index(i), code)
	}
}

func checkSuccessRules(p fieldValidator, rules []batchv1.SuccessPolicyRule, completions int32) {
	if len(rules) == 0 {
		p.required("at least one rules must be specified when the successPolicy is specified")
	}
	p.maxItems(len(rules), 20)
	for i, rule := range rules {
		at := p.index(i)
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			at.required("at least one of succeededCount or succeededIndexes must be specified")
		}
		most := completions
		if rule.SucceededIndexes != nil {
			most = min(most, at.child("succeededIndexes").indexes(*rule.SucceededIndexes, completions).size())
		}
		if rule.SucceededCount != nil {
			between(at.child("succeededCount"), *rule.SucceededCount, 0, most)
		}
	}
}

// intervals holds a Job's completion indexes as pairs of first and last: "1,3-5" is {{1, 1}, {3, 5}}.
type intervals [][2]int32

func (list intervals) size() (size int32) {
	for _, run := range list {
		size += run[1] - run[0] + 1
	}
	return size
}

func (list intervals) overlaps(other intervals) bool {
	return slices.ContainsFunc(list, func(a [2]int32) bool {
		return slices.ContainsFunc(other, func(b [2]int32) bool { return a[0] <= b[1] && b[0] <= a[1] })
	})
}

// indexes validates a list of completion indexes, such as "1,3-5", and returns it parsed.
func (p fieldValidator) indexes(list string, completions int32) intervals {
	runs, ok := parseIndexes(list, completions)
	if !ok {
		p.invalid(list, fmt.Sprintf("must be increasing indexes below %d", completions))
	}
	return runs
}

func parseIndexes(list string, completions int32) (runs intervals, ok bool) {
	if list == "" {
		return nil, true
	}
	last := int32(-1)
	for run := range strings.SplitSeq(list, ",") {
		var bounds []int32
		for bound := range strings.SplitSeq(run, "-") {
			index, err := strconv.ParseInt(bound, 10, 32)
			if err != nil || int32(index) <= last || int32(index) >= completions || len(bounds) == 2 {
				return nil, false
			}
			last, bounds = int32(index), append(bounds, int32(index))
		}
		runs = append(runs, [2]int32{bounds[0], last})
	}
	return runs, true
}
