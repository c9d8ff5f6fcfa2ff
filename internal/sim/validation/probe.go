package validation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

func checkProbesAndHooks(p fieldValidator, container *corev1.Container, pod *corev1.PodSpec) {
	if hooks := container.Lifecycle; hooks != nil {
		grace := ptr.Deref(pod.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		checkHook(p.child("lifecycle", "postStart"), hooks.PostStart, grace)
		checkHook(p.child("lifecycle", "preStop"), hooks.PreStop, grace)
	}
	if probe := container.LivenessProbe; probe != nil {
		checkLivenessOrStartupProbe(p.child("livenessProbe"), probe)
	}
	if probe := container.ReadinessProbe; probe != nil {
		checkProbe(p.child("readinessProbe"), probe)
		if probe.TerminationGracePeriodSeconds != nil {
			p.child("readinessProbe", "terminationGracePeriodSeconds").
				invalid(*probe.TerminationGracePeriodSeconds, "must not be set for readinessProbes")
		}
	}
	if probe := container.StartupProbe; probe != nil {
		checkLivenessOrStartupProbe(p.child("startupProbe"), probe)
	}
}

// checkLivenessOrStartupProbe validates a liveness or startup probe, whose successThreshold must be 1.
func checkLivenessOrStartupProbe(p fieldValidator, probe *corev1.Probe) {
	checkProbe(p, probe)
	if probe.SuccessThreshold != 1 {
		p.child("successThreshold").invalid(probe.SuccessThreshold, "must be 1")
	}
}

func checkProbe(p fieldValidator, probe *corev1.Probe) {
	checkHandler(p, probe.ProbeHandler, nil)
	nonNegative(p.child("initialDelaySeconds"), probe.InitialDelaySeconds)
	nonNegative(p.child("timeoutSeconds"), probe.TimeoutSeconds)
	nonNegative(p.child("periodSeconds"), probe.PeriodSeconds)
	nonNegative(p.child("successThreshold"), probe.SuccessThreshold)
	nonNegative(p.child("failureThreshold"), probe.FailureThreshold)
	nilOrPositive(p.child("terminationGracePeriodSeconds"), probe.TerminationGracePeriodSeconds)
}

func checkHook(p fieldValidator, hook *corev1.LifecycleHandler, grace int64) {
	if hook == nil {
		return
	}
	checkHandler(p, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}, hook.Sleep)
	if sleep := hook.Sleep; sleep != nil && (sleep.Seconds < 0 || sleep.Seconds > grace) {
		p.child("sleep").invalid(sleep.Seconds, fmt.Sprintf("must be non-negative and less than terminationGracePeriodSeconds (%d)", grace))
	}
}

func checkHandler(p fieldValidator, handler corev1.ProbeHandler, sleep *corev1.SleepAction) {
	switch p.firstSetField("may not specify more than 1 handler type",
		optionalField{"exec", handler.Exec != nil}, optionalField{"httpGet", handler.HTTPGet != nil},
		optionalField{"tcpSocket", handler.TCPSocket != nil}, optionalField{"grpc", handler.GRPC != nil}, optionalField{"sleep", sleep != nil}) {
	case "":
		p.required("must specify a handler type")
	case "exec":
		if len(handler.Exec.Command) == 0 {
			p.child("exec", "command").required("")
		}
	case "httpGet":
		checkHTTPGet(p.child("httpGet"), handler.HTTPGet)
	case "tcpSocket":
		p.child("tcpSocket", "port").portNumberOrName(handler.TCPSocket.Port)
	case "grpc":
		p.child("grpc", "port").portNumber(handler.GRPC.Port)

	}
}

func checkHTTPGet(p fieldValidator, get *corev1.HTTPGetAction) {
	p.child("path").requireValue(get.Path)
	p.child("port").portNumberOrName(get.Port)
	oneOf(p.child("scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
	for _, header := range get.HTTPHeaders {
		p.child("httpHeaders").checkFormat(header.Name, validation.IsHTTPHeaderName)
	}
}
