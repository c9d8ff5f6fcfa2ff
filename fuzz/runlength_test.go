package fuzz_test

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

// backUp creates one Job in every period except the first, as a backup schedule would. It reports whether the
// first period is over.
func (p *siteReconcile) backUp(period time.Duration) (bool, error) {
	turn := time.Now().Truncate(period)
	p.requeue = time.Until(turn.Add(period))
	name := fmt.Sprint("backup-", turn.Unix())
	if p.data["first"] == "" {
		p.data["first"] = name
	}
	if p.data["first"] == name {
		return false, nil
	}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	if p.Get(p.ctx, client.ObjectKeyFromObject(job), job) == nil {
		return true, nil
	}
	job.Spec.TTLSecondsAfterFinished = new(int32(2 * period / time.Second))
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "backup", Image: "backup"}}}
	return true, client.IgnoreAlreadyExists(p.Create(p.ctx, job))
}

var onlyTLS = fuzz.Pin("metadata", "spec.mode", "spec.workers", "spec.secretName", "spec.aliases")

// With TLS on, this operator starts to loop only after it creates its first backup Job, minutes into the run. The fuzzer cuts most runs
// short to save time, and must still let them last long enough to reach that Job.
func TestTheFirstRunLastsUntilTheScenarioHasCreatedEverything(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		begun, err := p.backUp(10 * time.Minute)
		if err != nil {
			return err
		}
		return p.writeTimeIf(begun && p.Spec.TLS, "at")
	})
	s.Limits.Horizon, s.Limits.ForcedPasses = time.Hour, 0
	mustSay(t, search(t, s, reports.Diverged, specsOnly, onlyTLS, fuzz.Cases(4)).Search.Trigger, "tls: true")
}

func TestALateLoopIsFoundBesideAFrequentSchedule(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	start := time.Now().Truncate(time.Hour).Add(time.Hour)
	s := siteScenario(func(p *siteReconcile) error {
		if _, err := p.backUp(time.Minute); err != nil || !p.Spec.TLS {
			return err
		}
		if time.Since(start) > 2*time.Hour {
			p.data["renewing"] = fmt.Sprint(p.data["renewing"] != "true")
		}
		return client.IgnoreAlreadyExists(p.Create(p.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "tls"}}))
	})
	s.Start, s.Limits.Horizon = start, 0
	mustSay(t, search(t, s, reports.Diverged, specsOnly, onlyTLS, fuzz.Cases(4)).Search.Trigger, "tls: true")
}

func TestANewObjectIsTriedOnEachPlatform(t *testing.T) {
	labelling := platform.Mutator("labeller", func(s *corev1.Secret) { s.Labels = map[string]string{"seen": "yes"} })
	s := siteScenario(func(p *siteReconcile) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "tls"}}
		if p.Spec.TLS && p.Get(p.ctx, client.ObjectKeyFromObject(secret), secret) != nil {
			return client.IgnoreAlreadyExists(p.Create(p.ctx, secret))
		}
		return p.writeTimeIf(secret.Labels != nil, "at")
	})
	platforms := fuzz.Platforms(platform.Istio(), platform.Vault(), platform.Calico(), platform.VPA(), platform.MetalLB(), labelling)
	result := search(t, s, reports.Diverged, fuzz.Only(fuzz.Specs, fuzz.Clusters), onlyTLS, platforms, fuzz.Cases(4))
	mustSay(t, result.Search.Trigger, "labeller", "tls: true")
}
