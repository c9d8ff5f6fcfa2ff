package learn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// DryRunOptions configure [Cluster.Learn].
type DryRunOptions struct {
	// Source is the cluster's name, for the description in the learned platform file.
	Source string
	// If Namespace is set, every namespaced object is sent to it. Otherwise each object is sent to its own namespace, or to Fallback if
	// the real cluster has no such namespace.
	Namespace, Fallback string
	// Secrets holds the values that must be neither sent to the cluster nor written to the platform file. Learn adds the credentials that
	// it finds in the operator's writes.
	Secrets *redact.Secrets
	// Progress is called before each object is sent.
	Progress func(doing string)
}

// dryRunner sends dry-run requests to a real cluster, and records each object as it was sent and as it came back.
type dryRunner struct {
	*learner
	cluster          *Cluster
	options          DryRunOptions
	operatorWebhooks sets.Set[string]
}

// Learn sends the objects that the operator wrote in a simulated run to the real cluster, as dry-run requests. It builds a platform file
// from the changes that the cluster makes to them.
func (c *Cluster) Learn(ctx context.Context, writes []*trace.Write, options DryRunOptions) (*Platform, error) {
	d := dryRunner{newLearner(options.Secrets), c, options, operatorWebhookNames(writes)}
	objects := d.selectDryRunObjects(writes, d.operatorWebhooks)
	if len(objects) == 0 {
		d.noteUnknownOutcome("", "the operator wrote nothing in the simulated run; load a resource that it acts on with -f")
	}
	for n, s := range objects {
		options.Progress(fmt.Sprintf("dry run %d of %d: %s", n+1, len(objects), oneLine(d.secrets.Scrub(s.String()))))
		if err := d.tryObject(ctx, s); err != nil {
			return nil, fmt.Errorf("sending a dry run of %s: %w", s, err)
		}
	}
	if c.webhooks == nil {
		d.noteGap("", "the webhook configurations could not be read, so no webhook is named, and none is known to get updates")
	}
	d.noteGap("", "dry runs do not show what controllers write after an object is stored; an audit log does")
	return d.buildPlatform(options.Source)
}

// tryObject sends dry runs of one object, and records how the cluster changes it. If the cluster refuses the object, that is only noted.
// An error, such as a network failure, means that the caller should stop.
func (d dryRunner) tryObject(ctx context.Context, original dryRunObject) error {
	// Send a custom kind only if a CRD serves it. An aggregated API server may ignore dryRun, and store the object.
	if kind := original.GroupVersionKind(); isCustom(kind) && d.cluster.getCRD(ctx, original.resource) == nil {
		d.noteUnknownOutcome(kind.GroupKind().String(), "none was sent, since the cluster has no CRD for it that you may read")
		return ctx.Err()
	}
	s := original.edited(func(object *unstructured.Unstructured) {
		if d.options.Namespace != "" && object.GetNamespace() != "" {
			object.SetNamespace(d.options.Namespace)
		}
	})
	known := len(d.samples)
	for range 4 { // one attempt, and a retry for each of the three refusals that adaptToRefusal can work around
		created, err := d.send(ctx, original, s, admission.Create, false)
		if err == nil && created != nil {
			return d.sendVariations(ctx, original, s, created)
		} else if err == nil || !isServerVerdict(err) {
			return err
		}
		if apierrors.IsAlreadyExists(err) && s.GetName() == original.GetName() {
			if err := d.tryUpdate(ctx, original, s); err != nil {
				return err
			}
		}
		next, adapted := d.adaptToRefusal(original, s, err)
		if !adapted {
			if len(d.samples) == known {
				d.noteRefusal(original, err)
			} else {
				d.noteGap(original.String(), "it exists, and was refused under another name, so only an update was seen: %s", reasonOf(err))
			}
			break
		}
		s = next
	}
	return nil
}

func (d dryRunner) tryUpdate(ctx context.Context, original, s dryRunObject) error {
	// Do not try a Pod or a Job as an update: most of its fields are immutable, so the cluster would refuse it.
	if kind := s.GroupVersionKind(); kind.GroupKind() == podKind || kind.Kind == "Job" && !isCustom(kind) {
		return nil
	}
	for _, isVariation := range []bool{false, true} {
		if _, err := d.send(ctx, original, s, admission.Update, isVariation); !isServerVerdict(err) {
			return err
		} else if err != nil {
			d.noteGap(original.String(), "the cluster refused it as an update: %s", reasonOf(err))
			break
		}
	}
	return nil
}

// adaptToRefusal returns a copy of s that avoids the error with which the cluster refused it, and whether that is possible. It handles a
// name that is taken, a missing namespace and a missing ServiceAccount.
func (d dryRunner) adaptToRefusal(original, s dryRunObject, refusal error) (_ dryRunObject, adapted bool) {
	details := refusal.(apierrors.APIStatus).Status().Details
	account, _ := fieldpath.Get(s.Object, serviceAccountPath).(string)
	switch {
	case apierrors.IsAlreadyExists(refusal) && s.GetName() == original.GetName():
		return s.renamed("-k"), true
	case apierrors.IsNotFound(refusal) && details != nil && details.Kind == "namespaces" && d.options.Namespace == "" && s.GetNamespace() != d.options.Fallback:
		d.noteGap("namespace "+s.GetNamespace(), "the cluster lacks it, so its objects went to %s, where other webhooks may apply; --send-to chooses", d.options.Fallback)
		return s.edited(func(object *unstructured.Unstructured) { object.SetNamespace(d.options.Fallback) }), true
	case account != "" && account != "default" && strings.Contains(refusal.Error(), fmt.Sprintf("serviceaccount %q not found", account)):
		d.noteGap("ServiceAccount "+s.GetNamespace()+"/"+account, "the cluster lacks it, so its Pods were sent with the default one")
		return s.edited(func(object *unstructured.Unstructured) {
			unstructured.RemoveNestedField(object.Object, "spec", "serviceAccountName")
			unstructured.RemoveNestedField(object.Object, "spec", "serviceAccount")
		}), true
	}
	return s, false
}

func (d dryRunner) noteRefusal(s dryRunObject, err error) {
	switch {
	case strings.Contains(err.Error(), "does not support dry run"):
		d.noteUnknownOutcome(s.String(), "%s takes no dry runs; learn from an audit log", refusedBy(err.Error()))
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource"):
		d.noteUnknownOutcome(s.String(), "%s, which a dry run needs too; choose a namespace with --send-to, or a user with --as", reasonOf(err))
	default:
		d.noteUnknownOutcome(s.String(), "the cluster refused it: %s", reasonOf(err))
	}
}

// reasonOf returns a short reason for the API server's refusal. It leaves out the object's name, so that objects refused for the same
// reason can be listed together. It also leaves out the values in validation errors, which may come from the real cluster's object.
func reasonOf(refusal error) string {
	if details := refusal.(apierrors.APIStatus).Status().Details; details != nil && len(details.Causes) > 0 && apierrors.IsInvalid(refusal) && refusedBy(refusal.Error()) == "" {
		return "invalid " + joinFirstFew(distinct(details.Causes, func(cause metav1.StatusCause) string { return cause.Field }))
	}
	if _, reason, found := strings.Cut(refusal.Error(), " is forbidden: "); found {
		return reason
	}
	return refusal.Error()
}

func (s dryRunObject) edited(edit func(*unstructured.Unstructured)) dryRunObject {
	s.Unstructured = s.DeepCopy()
	edit(s.Unstructured)
	return s
}

// renamed returns a copy of the object with a suffix on its name. The old name is shortened if necessary, so that the new one fits in 52
// characters. That is the limit for a CronJob's name, and is short enough for every kind.
func (s dryRunObject) renamed(suffix string) dryRunObject {
	const maxName = 52
	return s.edited(func(object *unstructured.Unstructured) {
		name := object.GetName()
		object.SetName(strings.TrimRight(name[:min(len(name), maxName-len(suffix))], "-.") + suffix)
	})
}

// send makes one dry-run request for the object s. The parameter "original" is the object as the operator wrote it, and s may be an altered
// copy. send records the request and response as a sample in d.samples, and returns the sample, or nil if it cannot decode the response.
func (d dryRunner) send(ctx context.Context, original, s dryRunObject, operation admission.Operation, isVariation bool) (*sample, error) {
	request := d.cluster.create
	if operation == admission.Update {
		request = d.cluster.update
	}
	stored, err := request(ctx, s)
	if err != nil {
		return nil, err
	}
	sent := s.DeepCopy()
	if isCustom(s.GroupVersionKind()) {
		// Prune and default the sent object by the real cluster's CRD, so that the CRD's effects are not taken for a webhook's. If the
		// CRD's schema cannot be compiled, carry on without that.
		_ = admission.Default(sent, d.cluster.getCRD(ctx, s.resource))
	}
	result := &sample{
		kind: s.GroupVersionKind(), operation: operation, at: time.Now(), isVariation: isVariation,
		namespace: original.GetNamespace(), name: original.GetName(), groupName: original.groupName(),
	}
	if !d.setSampleObjects(result, sent.Object, stored.Object) {
		return nil, nil
	}
	// The operator may be installed on the real cluster too. Its own webhooks are not part of the platform, so undo their changes in the
	// response.
	for _, c := range original.operatorChanges {
		if !c.Reordered {
			result.after, _ = fieldpath.With(result.after, c.Path, fieldpath.Get(result.before, c.Path)).(map[string]any)
		}
	}
	result.authorOf = d.guessAuthors(ctx, s, result)
	if account := fieldpath.Get(original.Object, serviceAccountPath); account != fieldpath.Get(s.Object, serviceAccountPath) {
		d.featuresOf(result)[celAccessor("object", serviceAccountPath)] = account.(string)
		// The Pod was sent with the default ServiceAccount, because the cluster lacks the Pod's own. Ignore the imagePullSecrets that it
		// inherited from the default one.
		if result.authorOf(change{path: pullSecretsPath}).name == serviceAccountAuthor {
			result.after, _ = fieldpath.With(result.after, pullSecretsPath, nil).(map[string]any)
		}
	}
	d.samples = append(d.samples, result)
	return result, nil
}

// guessAuthors returns a function that names the webhook or admission plugin that probably made a change. A dry run's response does not
// say, so the guess comes from the webhooks that are registered for the object.
func (d dryRunner) guessAuthors(ctx context.Context, s dryRunObject, result *sample) func(change) author {
	registered := func(operation admission.Operation) []string {
		names := d.cluster.webhooksFor(ctx, s, registrationv1.OperationType(operation))
		return distinct(slicesx.Filter(names, func(name string) bool { return !d.operatorWebhooks.Has(name) }), func(name string) string { return name })
	}
	called, onUpdate := registered(admission.Create), registered(admission.Update)
	if result.operation == admission.Update {
		called = onUpdate
	}
	webhooks := author{name: unknownAuthor}
	if len(called) > 0 {
		webhooks = author{webhookPrefix + strings.Join(called, " or "), slicesx.All(called, func(name string) bool { return slices.Contains(onUpdate, name) })}
		if len(called) > 3 {
			webhooks.name = unknownAuthor
		}
	}
	account, _ := fieldpath.Get(result.after, serviceAccountPath).(string)
	inherits := result.kind.GroupKind() == podKind && fieldpath.Get(result.before, pullSecretsPath) == nil && d.cluster.listsPullSecrets(ctx, s.GetNamespace(), account)
	return func(c change) author {
		if name := stockAuthor(result, c); name != "" && (inherits || name != serviceAccountAuthor) {
			return author{name: name}
		}
		return webhooks
	}
}

// sendVariations sends dry runs of altered copies of an object that the cluster changed, such as a copy without its labels. The responses
// show what the cluster's changes depend on.
func (d dryRunner) sendVariations(ctx context.Context, original, s dryRunObject, first *sample) error {
	changes := changesOf(nil, first.before, first.after)
	if len(changes) == 0 {
		return nil
	}
	// send makes a dry run of an altered copy of the object. The result "fewer" is true if one of the cluster's changes to the original
	// object was not made to the copy.
	send := func(variation dryRunObject) (fewer bool, err error) {
		result, err := d.send(ctx, original, variation, admission.Create, true)
		if !isServerVerdict(err) {
			return false, err
		}
		return result != nil && slices.ContainsFunc(changes, func(c change) bool {
			return slices.ContainsFunc(unchangedObservations(result, c, c.changeKeyIn(first)), func(i observation) bool {
				return !i.injected && slices.Equal(i.path, c.path) && deepEqual(i.from, c.from)
			})
		}), nil
	}
	// Send the same object again, to see which of the added values are random. Also send it under another name, to see which values are
	// derived from the name.
	variations := []dryRunObject{s}
	if s.GetName() != "" {
		variations = append(variations, s.renamed("-p"))
	}
	for _, variation := range variations {
		if _, err := send(variation); err != nil {
			return err
		}
	}
	// Find out which labels and annotations decide whether a webhook acts. First remove the object's own, since webhooks often select
	// objects by them. Then add those that the cluster added, since webhooks often skip an object that they have already marked.
	for _, entries := range [][]change{optInRemovals(s), addedMetadata(changes, first.at)} {
		const maxEntries = 16
		if len(entries) == 0 {
			continue
		}
		fewer, err := send(s.withChanges(entries...))
		// If the cluster made fewer changes to this copy, try the labels and annotations one at a time, to see which of them matters.
		for n := 0; fewer && err == nil && len(entries) > 1 && n < min(len(entries), maxEntries); n++ {
			_, err = send(s.withChanges(entries[n]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s dryRunObject) withChanges(entries ...change) dryRunObject {
	return s.edited(func(object *unstructured.Unstructured) {
		for _, entry := range entries {
			object.Object, _ = fieldpath.With(object.Object, entry.path, entry.to).(map[string]any)
		}
	})
}

// optInRemovals returns one change for each of the object's labels and annotations, which removes it. Any of them may be what makes a
// webhook select the object. It skips keys that look generated, such as pod-template-hash, and the Pod template labels that spec.selector
// needs.
func optInRemovals(s dryRunObject) (removals []change) {
	selected, _, _ := unstructured.NestedStringMap(s.Object, "spec", "selector", "matchLabels")
	for _, path := range metadataPaths {
		entries, _, _ := unstructured.NestedStringMap(s.Object, path...)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if _, isSelected := selected[key]; !generatedKey.MatchString(key) && (!isSelected || path[0] == "metadata") {
				removals = append(removals, change{path: appendStep(pathOf(path...), fieldpath.Step{Field: key})})
			}
		}
	}
	return removals
}

// addedMetadata returns the labels and annotations that the cluster added, so that they can be sent back to it. A value that is the
// current time is moved back an hour, to see whether the cluster overwrites it.
func addedMetadata(changes []change, at time.Time) (added []change) {
	for _, c := range changes {
		text, isText := c.to.(string)
		if !isText || c.from != nil || !slices.ContainsFunc(metadataPaths, func(path []string) bool { return c.path.Under(path...) }) {
			continue
		}
		for _, clock := range timeFormats {
			if clock.isNear(text, at) {
				c.to = clock.format(at.Add(-time.Hour).UTC())
			}
		}
		added = append(added, c)
	}
	return added
}
