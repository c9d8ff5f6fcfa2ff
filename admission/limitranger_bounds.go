package admission

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// resourceUsage holds the requests and limits of one container, Pod or PersistentVolumeClaim.
type resourceUsage struct {
	limitType        corev1.LimitType
	requests, limits corev1.ResourceList
}

// check tests the requests and limits against each minimum, maximum and ratio in the LimitRange item. It returns one error for each test,
// which is nil if the test passed.
func (u resourceUsage) check(item corev1.LimitRangeItem) (errs []error) {
	each := func(bounds corev1.ResourceList, check func(corev1.ResourceName, resource.Quantity) error) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			errs = append(errs, check(name, bounds[name]))
		}
	}
	each(item.Min, u.checkMin)
	each(item.Max, u.checkMax)
	if u.limitType != corev1.LimitTypePersistentVolumeClaim {
		each(item.MaxLimitRequestRatio, u.checkRatio)
	}
	return errs
}

func (u resourceUsage) checkMin(name corev1.ResourceName, bound resource.Quantity) error {
	rule := fmt.Sprintf("minimum %s usage per %s is %s", name, u.limitType, &bound)
	request, hasRequest := u.requests[name]
	limit, hasLimit := u.limits[name]
	switch {
	case !hasRequest:
		return fmt.Errorf("%s.  No request is specified", rule)
	case request.Cmp(bound) < 0:
		return fmt.Errorf("%s, but request is %s", rule, &request)
	case hasLimit && limit.Cmp(bound) < 0:
		return fmt.Errorf("%s, but limit is %s", rule, &limit)
	}
	return nil
}

func (u resourceUsage) checkMax(name corev1.ResourceName, bound resource.Quantity) error {
	rule := fmt.Sprintf("maximum %s usage per %s is %s", name, u.limitType, &bound)
	request, hasRequest := u.requests[name]
	limit, hasLimit := u.limits[name]
	isClaim := u.limitType == corev1.LimitTypePersistentVolumeClaim
	switch {
	case isClaim && !hasRequest:
		return fmt.Errorf("%s.  No request is specified", rule)
	case !isClaim && !hasLimit:
		return fmt.Errorf("%s.  No limit is specified", rule)
	case limit.Cmp(bound) > 0:
		return fmt.Errorf("%s, but limit is %s", rule, &limit)
	case request.Cmp(bound) > 0:
		return fmt.Errorf("%s, but request is %s", rule, &request)
	}
	return nil
}

func (u resourceUsage) checkRatio(name corev1.ResourceName, bound resource.Quantity) error {
	rule := fmt.Sprintf("%s max limit to request ratio per %s is %s", name, u.limitType, &bound)
	request, limit := u.requests[name], u.limits[name]
	if request.IsZero() {
		return fmt.Errorf("%s, but no request is specified or request is 0", rule)
	}
	if limit.IsZero() {
		return fmt.Errorf("%s, but no limit is specified or limit is 0", rule)
	}
	ratio := float64(limit.MilliValue()) / float64(request.MilliValue())
	if ratio*1000 > float64(bound.MilliValue()) {
		return fmt.Errorf("%s, but provided ratio is %f", rule, ratio)
	}
	return nil
}
