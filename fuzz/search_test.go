package fuzz_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

var specsOnly = fuzz.Only(fuzz.Specs)

func TestTriggersAreFoundAndShrunk(t *testing.T) {
	labelling := platform.Mutator("labeller", func(c *corev1.ConfigMap) {
		if c.Data["mode"] != "" {
			c.Data["labelled"] = "yes"
		}
	})
	for name, c := range map[string]struct {
		act     func(*siteReconcile) error
		options []fuzz.Option
		want    string
	}{
		"two fields together": {
			func(p *siteReconcile) error { return p.writeTimeIf(p.Spec.Mode == "Mirrored" && p.Spec.TLS, "at") },
			[]fuzz.Option{specsOnly}, specTrigger("mode: Mirrored", "tls: true"),
		},
		"a threshold": {
			func(p *siteReconcile) error { return p.writeTimeIf(p.Spec.Workers > 6, "at") }, []fuzz.Option{specsOnly}, specTrigger("workers: 7"),
		},
		"a duplicate": {
			func(p *siteReconcile) error {
				return p.writeTimeIf(len(slices.Compact(slices.Sorted(slices.Values(p.Spec.Aliases)))) < len(p.Spec.Aliases), "at")
			},
			[]fuzz.Option{specsOnly}, specTrigger("aliases:", "- alpha", "- alpha"),
		},
		"a second resource with a long name": {
			func(p *siteReconcile) error { return p.writeTimeIf(len(p.name) > 60, "at") }, []fuzz.Option{specsOnly},
			"objects:\n- object: Site shop/docs-" + strings.Repeat("x", 58) + "\n  copyOf: Site shop/docs",
		},
		"a field that is removed after settling": {
			func(p *siteReconcile) error {
				if p.Spec.TLS {
					p.data["certificate"] = "issued"
				}
				return p.writeTimeIf(!p.Spec.TLS && p.data["certificate"] != "", "revoked")
			},
			[]fuzz.Option{fuzz.Only(fuzz.Specs, fuzz.Histories)},
			specTrigger("tls: true") + "\nsteps:\n- do: patch\n  object: Site shop/docs\n  patch:\n    spec:\n      tls: null",
		},
		"a field on a platform of the user's own": {
			func(p *siteReconcile) error { return p.writeTimeIf(p.Spec.TLS && p.data["labelled"] != "", "at") },
			[]fuzz.Option{fuzz.Only(fuzz.Specs, fuzz.Clusters), fuzz.Platforms(platform.Istio(), labelling)},
			"platform:\n- " + labelling.String() + "\n" + specTrigger("tls: true"),
		},
		"a timer that is longer than a probe": {
			func(p *siteReconcile) error {
				if p.Spec.TLS {
					p.requeue = 5 * time.Minute
				}
				issued, _ := time.Parse(time.RFC3339, p.data["issued"])
				return p.writeTimeIf(issued.IsZero() || p.Spec.TLS && time.Since(issued) >= p.requeue, "issued")
			},
			[]fuzz.Option{specsOnly, fuzz.Cases(20)}, specTrigger("tls: true"),
		},
		"a value that only the user knows": {
			func(p *siteReconcile) error { return p.writeTimeIf(p.Spec.SecretName == "legacy", "at") },
			[]fuzz.Option{specsOnly, fuzz.Values("Site:spec.secretName", "current", "legacy")}, specTrigger("secretName: legacy"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := search(t, siteScenario(c.act), reports.Diverged, c.options...)
			if diff := cmp.Diff(c.want, result.Search.Trigger); diff != "" {
				t.Errorf("%s\n%s", diff, result)
			}
		})
	}
}

// The operator has a bug that shows only after an API error: if its create fails, as when the response is lost, it sets a flag that makes
// it loop. The fuzzer must find the bug by injecting such errors.
func TestFaultsAreFound(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		marker := &corev1.Secret{}
		marker.Namespace, marker.Name = "shop", "marker"
		if p.data["started"] == "" && p.Create(p.ctx, marker) != nil {
			p.data["retried"] = "yes"
		}
		p.data["started"] = "yes"
		return p.writeTimeIf(p.data["retried"] != "", "at")
	})
	mustSay(t, search(t, s, reports.Diverged, fuzz.Only(fuzz.Schedules)).Search.Trigger, "faults:")
}

func TestObjectsFromManifestsAreVaried(t *testing.T) {
	s := siteScenario(loopsWithTLS)
	s.Objects, s.Manifests = nil, []string{filepath.Join(t.TempDir(), "site.yaml")}
	if err := os.WriteFile(s.Manifests[0], []byte("{apiVersion: example.com/v1, kind: Site, metadata: {name: docs, namespace: shop}, spec: {}}"), 0o666); err != nil {
		t.Fatal(err)
	}
	mustSay(t, search(t, s, reports.Diverged, specsOnly).Search.Trigger, specTrigger("tls: true"))
}

// Each fuzz case runs the scenario's own steps as well as steps that the fuzzer adds. If one of the scenario's harness.Assert steps fails,
// the case must still pass by default. If the scenario ends with a harness.Delete, the added steps must still run.
func TestTheScenariosOwnSteps(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		if p.data["first"] == "" {
			p.data["first"] = p.Spec.Mode
		}
		return p.writeTimeIf(p.data["first"] == "Plain" && p.Spec.Mode == "Mirrored", "at")
	})
	s.Steps = []harness.Step{harness.Assert("it is plain", func(ctx context.Context, c client.Client) error {
		var config corev1.ConfigMap
		if err := c.Get(ctx, client.ObjectKeyFromObject(site()), &config); err != nil || config.Data["mode"] != "Plain" {
			return errors.New("it is not")
		}
		return nil
	}), harness.Delete(site())}
	onlyMode := fuzz.Pin("metadata", "spec.tls", "spec.workers", "spec.secretName", "spec.aliases")
	if result := search(t, s, reports.Converged, specsOnly, onlyMode, fuzz.Cases(6)); len(result.Search.SetAside) > 0 {
		t.Errorf("want nothing set aside:\n%s", result)
	}
	mustSay(t, search(t, s, reports.Diverged, specsOnly, onlyMode, fuzz.FailOn(reports.Unmet)).String(), "it is plain", "mode: Cached")
	mustSay(t, search(t, s, reports.Diverged, fuzz.Only(fuzz.Histories), onlyMode).Search.Trigger, "do: patch", "mode: Mirrored")
}

func TestStuckAndInconclusiveCasesAreSetAside(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		if p.Spec.SecretName != "" {
			return p.Get(p.ctx, client.ObjectKey{Namespace: "shop", Name: "credentials"}, new(corev1.Secret))
		}
		if p.Spec.TLS {
			return errors.New("TLS needs a Secret")
		}
		return nil
	})
	result := search(t, s, reports.Converged, specsOnly, fuzz.Cases(25))
	if len(result.Search.SetAside) != 2 {
		t.Errorf("want two groups:\n%s", result)
	}
	mustSay(t, result.String(), "stuck on", "TLS needs a Secret", `"credentials" not found`, "such as")
	mustSay(t, search(t, s, reports.Diverged, specsOnly, fuzz.FailOn(reports.Stuck)).String(), "stuck on", "tls: true")
}

func TestTooFewValidInputsFail(t *testing.T) {
	s := siteScenario(correct)
	s.Platform = []platform.Behavior{platform.Admission(admission.Validate("frozen", func(_ *admission.Request, object *unstructured.Unstructured) error {
		if spec, _ := object.Object["spec"].(map[string]any); object.GetKind() == "Site" && (len(spec) > 1 || spec["mode"] != "Plain") {
			return errors.New("Sites are frozen")
		}
		return nil
	}))}
	result := search(t, s, reports.Inconclusive, specsOnly, fuzz.Cases(30))
	mustSay(t, result.String(), "too few inputs were valid", "Sites are frozen", "fuzz.Pin")

	// A search is also inconclusive if the operator is stuck in all of its cases, here on a missing Secret.
	s = siteScenario(func(p *siteReconcile) error {
		if p.Spec.SecretName != "" {
			return errors.New("no such Secret")
		}
		return nil
	})
	named := fuzz.Generate("spec.secretName", func(random *rand.Rand) string { return fmt.Sprint("secret-", random.Int()) })
	result = search(t, s, reports.Inconclusive, specsOnly, named, fuzz.Pin("metadata", "spec.mode", "spec.tls", "spec.workers", "spec.aliases"), fuzz.Cases(60))
	mustSay(t, result.Reason, "too few cases were conclusive")
}

func TestFailFastStopsAtTheScenariosOwnLoop(t *testing.T) {
	result := search(t, siteScenario(func(p *siteReconcile) error { return p.writeTimeIf(true, "at") }), reports.Diverged)
	if mustSay(t, result.String(), "nothing was searched"); result.Search.Cases > 0 || result.Search.Trigger != "" {
		t.Error(result)
	}
}

func TestByDefaultTheSearchGoesPastEveryFailure(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		if p.Spec.TLS {
			panic("no certificate")
		}
		return p.writeTimeIf(true, "at")
	})
	folder := t.TempDir()
	for _, run := range []string{"first", "second, which replays the saved case"} {
		test := &fakeTest{name: "TestSites"}
		result := fuzz.Check(test, s, specsOnly, onlyTLS, fuzz.Cases(4), fuzz.SaveIn(folder))
		mustSay(t, test.failure, "1 of 2: churn", "2 of 2: stuck", "no certificate")
		if result.Search.Cases != 4 || strings.Count(test.failure, "tls: true") != 1 {
			t.Errorf("the %s: want 4 cases, and the trigger once:\n%s", run, test.failure)
		}
	}
}

func TestErrorsThatQuoteAValueAreSetAsideTogether(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		if p.Spec.SecretName != "" {
			return fmt.Errorf("cannot parse %q", p.Spec.SecretName)
		}
		return nil
	})
	result := search(t, s, reports.Converged, specsOnly, fuzz.Values("spec.secretName", "red", "green", "blue"), fuzz.Cases(25))
	if len(result.Search.SetAside) != 1 || strings.HasPrefix(result.Search.SetAside[0], "1 case") {
		t.Errorf("want one group of several cases:\n%s", result)
	}
}

func TestRefusalsOfDifferentFieldsAreSetAsideApart(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		secret := &corev1.Secret{}
		secret.Namespace, secret.Name = "shop", "tls"
		switch p.Spec.Mode {
		case "Cached":
			secret.Labels = map[string]string{"mode": "not valid"}
		case "Mirrored":
			secret.Data = map[string][]byte{"not valid": nil}
		}
		return client.IgnoreAlreadyExists(p.Create(p.ctx, secret))
	})
	onlyMode := fuzz.Pin("metadata", "spec.tls", "spec.workers", "spec.secretName", "spec.aliases")
	if result := search(t, s, reports.Converged, specsOnly, onlyMode, fuzz.Cases(10)); len(result.Search.SetAside) != 2 {
		t.Errorf("want two groups:\n%s", result)
	}
}

func TestKeepGoingGroupsByRootCause(t *testing.T) {
	s := siteScenario(func(p *siteReconcile) error {
		return errors.Join(loopsWithTLS(p), p.writeTimeIf(p.Spec.Mode == "Cached", "purged"))
	})
	var last fuzz.Progress
	folder := t.TempDir()
	result := search(t, s, reports.Diverged, specsOnly, fuzz.KeepGoing(), fuzz.Cases(40), fuzz.Workers(2), fuzz.SaveIn(folder),
		fuzz.OnProgress(func(p fuzz.Progress) { last = p }))
	var triggers []string
	for _, f := range result.Findings {
		triggers = append(triggers, f.Trigger)
		mustSay(t, result.String(), f.Saved)
	}
	if diff := cmp.Diff([]string{specTrigger("mode: Cached"), specTrigger("tls: true")}, slices.Sorted(slices.Values(triggers))); diff != "" {
		t.Errorf("%s\n%s", diff, result)
	}
	if result.Search.Trigger != triggers[0] || strings.Count(result.String(), "Trigger") != 2 {
		t.Errorf("want the first trigger in Search too, and each shown once:\n%s", result)
	}
	if files, _ := os.ReadDir(folder); len(files) != 2 || last.Cases != 40 || last.Failures != 2 {
		t.Errorf("want 40 cases and two files, got %v and %v", last, files)
	}
}

// specsSeenByOperator runs a small search, and returns each different Site name and spec that the operator reconciled.
func specsSeenByOperator(t *testing.T, options ...fuzz.Option) (specs []string) {
	var mu sync.Mutex
	search(t, siteScenario(func(p *siteReconcile) error {
		mu.Lock()
		defer mu.Unlock()
		if spec := fmt.Sprint(p.name, p.Spec); !slices.Contains(specs, spec) {
			specs = append(specs, spec)
		}
		return nil
	}), reports.Converged, append(options, specsOnly, fuzz.Pin("metadata"), fuzz.Cases(12))...)
	return specs
}

func TestSeedsAndShards(t *testing.T) {
	first := specsSeenByOperator(t, fuzz.Seed(1))
	if diff := cmp.Diff(first, specsSeenByOperator(t, fuzz.Seed(1))); diff != "" {
		t.Errorf("one seed gave two searches: %s", diff)
	}
	if slices.Equal(first, specsSeenByOperator(t, fuzz.Seed(2))) {
		t.Error("two seeds gave one search")
	}
	one, two := specsSeenByOperator(t, fuzz.Shard(1, 2)), specsSeenByOperator(t, fuzz.Shard(2, 2))
	if shared := slices.DeleteFunc(slices.Clone(one), func(spec string) bool { return !slices.Contains(two, spec) }); 3*len(shared) > len(one) {
		t.Errorf("the shards share %d of %d specs: %q", len(shared), len(one), shared)
	}
}

func TestPinnedFieldsStay(t *testing.T) {
	search(t, siteScenario(loopsWithTLS), reports.Converged, fuzz.Only(fuzz.Specs, fuzz.Histories), fuzz.Pin("spec.tls"), fuzz.Cases(25))
	mustSay(t, search(t, siteScenario(loopsWithTLS), reports.Inconclusive, specsOnly, fuzz.Pin("Site:")).String(), "ran out of new cases", "no case was judged")
}

func TestACancelledSearchIsNoPass(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := fuzz.Run(ctx, siteScenario(correct), fuzz.OnProgress(func(fuzz.Progress) { cancel() }))
	if !errors.Is(err, context.Canceled) || result.Verdict != reports.Inconclusive || result.Search.Cases != 1 {
		t.Errorf("got %v:\n%s", err, result)
	}

	// A failure that was confirmed before the context ended is still reported.
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	result, err = fuzz.Run(ctx, siteScenario(loopsWithTLS), specsOnly, fuzz.SaveIn(t.TempDir()), fuzz.OnProgress(func(p fuzz.Progress) {
		if p.Shrinking {
			cancel()
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	mustSay(t, result.String(), "DIVERGED", "tls: true", "Saved", "shrinking was cut short")
}

func TestBadOptions(t *testing.T) {
	for want, option := range map[string]fuzz.Option{
		"cannot be negative":          fuzz.Cases(-1),
		"with a unit":                 fuzz.Time(30),
		"at least 1":                  fuzz.Workers(0),
		"numbered from 1":             fuzz.Shard(0, 2),
		`did you mean "spec.workers"`: fuzz.Pin("spec.worker"),
		"no object of kind Sight":     fuzz.Pin("Sight:spec"),
		"names no field":              fuzz.Pin(""),
		"lists none":                  fuzz.Values[int]("spec.workers"),
		"not of the field's type":     fuzz.Values("spec.workers", "two"),
		"is nil":                      fuzz.Generate[int]("spec.workers", nil),
		"cannot be varied":            fuzz.Only("weather"),
		"not a type of finding":       fuzz.FailOn("loop"),
		"name at least one Secret":    fuzz.Platforms(platform.PullSecrets()),
	} {
		if _, err := fuzz.Run(t.Context(), siteScenario(correct), option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := fuzz.Run(t.Context(), harness.Scenario{}); err == nil || !strings.Contains(err.Error(), "no candidate") {
		t.Errorf("an empty scenario gives %v", err)
	}
}
