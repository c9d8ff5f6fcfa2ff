package kubecontrollers

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apiTime is a time as the API stores it, in whole seconds.
func apiTime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func apiNow() metav1.Time { return apiTime(time.Now()) }

func seconds[N int32 | int64](n N) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60 // a cap that no run reaches, so that the Duration cannot overflow
	return time.Duration(min(int64(n), century)) * time.Second
}

// shorterDelay returns the shorter of two requeue delays. A delay of zero or less means no requeue, so the other delay wins.
func shorterDelay(a, b time.Duration) time.Duration {
	if a > 0 && b > 0 {
		return min(a, b)
	}
	return max(a, b, 0)
}

// oldestFirst orders objects by creation, then by name.
func oldestFirst[T client.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}
