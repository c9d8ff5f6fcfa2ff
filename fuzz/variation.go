package fuzz

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/stages"
)

// planOf returns the plan for running one fuzz case: the scenario, with the case's changes applied.
func (sc *loadedScenario) planOf(c casefile.Case) (plan *engine.Plan, err error) {
	s := sc.base
	if s.Platform, err = sc.behaviors(c); err != nil {
		return nil, err
	}
	if c.Seed != nil {
		s.Seed = *c.Seed
	}
	s.Faults.CacheLag += time.Duration(c.Faults.CacheLag)
	s.Faults.Conflicts += c.Faults.Conflicts
	s.Faults.ServerErrors += c.Faults.ServerErrors
	s.Faults.Restarts += c.Faults.Restarts
	s.Steps = sc.stepsOf(c)
	if plan, err = stages.Plan(s); err != nil {
		return nil, err
	}
	sc.editObjects(c, plan)
	if c.SecondReplica {
		addReplicas(plan)
	}
	return plan, nil
}

func (sc *loadedScenario) stepsOf(c casefile.Case) []harness.Step {
	// Insert the case's steps before the scenario's first harness.Delete, while the objects that they change still exist.
	split := slices.IndexFunc(sc.plan.Steps, func(step engine.Step) bool { return step.Subject != nil })
	if split < 0 {
		split = len(sc.base.Steps)
	}
	steps, rest := slices.Clone(sc.base.Steps[:split]), sc.base.Steps[split:]
	for _, step := range c.Steps {
		if step.Do == casefile.Upgrade {
			steps = append(steps, harness.Do("rename the field managers", sc.renameManagers))
		}
		if steps = append(steps, sc.step(c, step)); step.Do == casefile.Delete && !sc.findEditable(c, step.Object).child {
			rest = nil
		}
	}
	return append(steps, rest...)
}

func (sc *loadedScenario) step(c casefile.Case, step casefile.Step) harness.Step {
	if !step.Do.HasObject() {
		return harness.Restart()
	}
	object := sc.object(c, step.Object)
	switch {
	case sc.findEditable(c, step.Object).child:
		return childStep(object, step)
	case step.Do == casefile.Patch:
		patch, _ := json.Marshal(step.Patch) // cannot fail, as the patch was decoded from JSON
		return harness.Patch(object, string(patch))
	case step.Do == casefile.Create:
		return harness.Apply(object)
	}
	return harness.Delete(object, client.PropagationPolicy(cmp.Or(metav1.DeletionPropagation(step.Propagation), metav1.DeletePropagationBackground)))
}

// editObjects applies the case's changes to the plan's objects, which include those loaded from manifests.
func (sc *loadedScenario) editObjects(c casefile.Case, plan *engine.Plan) {
	plan.Objects = slices.Clone(plan.Objects)
	for _, changed := range c.Objects {
		original := sc.findEditable(c, changed.Object).Object
		object := original
		if object.Unstructured = sc.object(c, changed.Object); changed.CopyOf != "" {
			plan.Objects = append(plan.Objects, object)
			for _, allowance := range plan.Allow {
				plan.Allow = append(plan.Allow, allowanceForCopy(allowance, original, object))
			}
			continue
		}
		for i, o := range plan.Objects {
			if o.Source == original.Source && o.GetKind() == original.GetKind() && o.GetName() == original.GetName() {
				plan.Objects[i] = object
			}
		}
	}
}

// allowanceForCopy is for a fuzz case that adds a renamed copy of a custom resource. Given an allowance for the original's children, it
// returns one for the copy's children. The new allowance uses a wildcard name, since operators truncate and hash long names.
func allowanceForCopy(a judge.Allowance, original, second engine.Object) judge.Allowance {
	if a.Namespace == cmp.Or(original.GetNamespace(), metav1.NamespaceDefault) {
		a.Namespace = cmp.Or(second.GetNamespace(), a.Namespace)
	}
	if a.Name == "" || second.GetName() == original.GetName() {
		return a
	}
	if before, _, named := strings.Cut(a.Name, original.GetName()); named {
		a.Name = before + second.GetName()[:min(len(second.GetName()), len(copyNamePrefix(original.GetName()))+2)] + "*"
	} else if a.Kind != "" {
		a.Name = ""
	}
	return a
}

// replicaSuffix is added to a candidate's name for its second replica. The API server cuts a user agent at the slash to name the
// field manager, so both replicas are the same manager, as in a real cluster.
const replicaSuffix = "/2"

func firstReplica(name string) string { return strings.TrimSuffix(name, replicaSuffix) }

// deploysReplicas reports whether the scenario has a Deployment with several replicas, a sign that the operator may run with several.
// Without that sign, the fuzzer does not fail on a loop between two replicas of the operator. Such a loop is probably a false alarm: most
// operators turn on leader election in their main function, which a scenario does not run.
func (sc *loadedScenario) deploysReplicas() bool {
	return slices.ContainsFunc(sc.plan.Objects, func(o engine.Object) bool {
		replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
		return o.GetKind() == "Deployment" && replicas > 1
	})
}

// addReplicas adds a second replica of each candidate, which runs beside the first. A step that restarts or upgrades a candidate applies to
// both replicas.
func addReplicas(plan *engine.Plan) {
	for _, program := range plan.Candidates {
		program.Name += replicaSuffix
		plan.Candidates = append(plan.Candidates, program)
	}
	for i, step := range plan.Steps {
		if step.Restart == nil {
			continue
		}
		plan.Steps[i].Restart = func(program candidate.Program) (candidate.Program, bool) {
			first, second := strings.CutSuffix(program.Name, replicaSuffix)
			program.Name = first
			next, restarts := step.Restart(program)
			if second {
				next.Name += replicaSuffix
			}
			return next, restarts
		}
	}
}
