package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

func toEventsV1(in *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: "events.k8s.io/v1", Kind: "Event"}, ObjectMeta: in.ObjectMeta,
		EventTime: in.EventTime, Series: (*eventsv1.EventSeries)(in.Series),
		ReportingController: in.ReportingController, ReportingInstance: in.ReportingInstance,
		Action: in.Action, Reason: in.Reason, Regarding: in.InvolvedObject, Related: in.Related, Note: in.Message, Type: in.Type,
		DeprecatedSource: in.Source, DeprecatedCount: in.Count,
		DeprecatedFirstTimestamp: in.FirstTimestamp, DeprecatedLastTimestamp: in.LastTimestamp,
	}
}

func toCoreEvent(in *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Event"}, ObjectMeta: in.ObjectMeta,
		EventTime: in.EventTime, Series: (*corev1.EventSeries)(in.Series),
		ReportingController: in.ReportingController, ReportingInstance: in.ReportingInstance,
		Action: in.Action, Reason: in.Reason, InvolvedObject: in.Regarding, Related: in.Related, Message: in.Note, Type: in.Type,
		Source: in.DeprecatedSource, Count: in.DeprecatedCount,
		FirstTimestamp: in.DeprecatedFirstTimestamp, LastTimestamp: in.DeprecatedLastTimestamp,
	}
}

// validateEventsV1 checks the rules that apply to an events.k8s.io/v1 Event and not to a core Event.
func validateEventsV1(object, old client.Object) field.ErrorList {
	event, ok := object.(*eventsv1.Event)
	if !ok {
		return nil
	}
	previous, ok := old.(*eventsv1.Event)
	if !ok {
		return append(validateEventsV1Create(event), validation.Metadata(event)...)
	}
	var errs field.ErrorList
	if !equality.Semantic.DeepEqual(event.Series, previous.Series) {
		errs = validateSeries(event.Series)
	}
	immutable := func(name string, value, was any) {
		errs = append(errs, metavalidation.ValidateImmutableField(value, was, field.NewPath(name))...)
	}
	immutable("involvedObject", event.Regarding, previous.Regarding)
	immutable("reason", event.Reason, previous.Reason)
	immutable("message", event.Note, previous.Note)
	immutable("source", event.DeprecatedSource, previous.DeprecatedSource)
	immutable("firstTimestamp", event.DeprecatedFirstTimestamp, previous.DeprecatedFirstTimestamp)
	immutable("lastTimestamp", event.DeprecatedLastTimestamp, previous.DeprecatedLastTimestamp)
	immutable("count", event.DeprecatedCount, previous.DeprecatedCount)
	immutable("eventTime", event.EventTime, previous.EventTime)
	immutable("type", event.Type, previous.Type)
	immutable("action", event.Action, previous.Action)
	immutable("related", event.Related, previous.Related)
	immutable("reportingController", event.ReportingController, previous.ReportingController)
	immutable("reportingInstance", event.ReportingInstance, previous.ReportingInstance)
	return errs
}

func validateSeries(series *eventsv1.EventSeries) (errs field.ErrorList) {
	if series != nil && series.Count < 2 {
		errs = append(errs, field.Invalid(field.NewPath("series.count"), "", "should be at least 2"))
	}
	if series != nil && series.LastObservedTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("series.lastObservedTime"), ""))
	}
	return errs
}

func validateEventsV1Create(event *eventsv1.Event) field.ErrorList {
	errs := validateSeries(event.Series)
	if event.EventTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("eventTime"), ""))
	}
	if event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning {
		errs = append(errs, field.Invalid(field.NewPath("type"), "", "has invalid value: "+event.Type))
	}
	unset := func(name string, set bool) {
		if set {
			errs = append(errs, field.Invalid(field.NewPath(name), "", "needs to be unset"))
		}
	}
	unset("firstTimestamp", !event.DeprecatedFirstTimestamp.IsZero())
	unset("lastTimestamp", !event.DeprecatedLastTimestamp.IsZero())
	unset("count", event.DeprecatedCount != 0)
	unset("source", event.DeprecatedSource != corev1.EventSource{})
	return errs
}
