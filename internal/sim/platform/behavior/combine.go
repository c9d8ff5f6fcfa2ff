package behavior

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

// Combine returns one behaviour with the plugins, controllers and objects of all the members, under a name such as "istio+vault".
// [Parts.Split] returns the members again.
func Combine(members ...Parts) Parts {
	var names []string
	var split []Parts
	for _, member := range members {
		names, split = append(names, member.Name), append(split, member.Split()...)
	}
	combined := Merge(strings.Join(names, "+"), members...)
	combined.members = split
	return combined
}

// Merge returns one behaviour with the plugins, controllers and objects of all the pieces. Unlike the result of
// [Combine], it cannot be split again.
func Merge(name string, pieces ...Parts) Parts {
	merged := Parts{Name: name, managedPlugins: []string{}}
	for _, p := range pieces {
		merged.Err = cmp.Or(merged.Err, p.Err)
		merged.Managed = merged.Managed || p.Managed
		merged.managedPlugins = append(merged.managedPlugins, p.Refusers()...)
		merged.WebhooksLast = merged.WebhooksLast || p.WebhooksLast
		merged.Early = append(merged.Early, p.Early...)
		merged.Plugins = append(merged.Plugins, p.Plugins...)
		merged.Controllers = append(merged.Controllers, p.Controllers...)
		merged.Stateful = append(merged.Stateful, p.Stateful...)
		merged.Objects = append(merged.Objects, p.Objects...)
		merged.Rules = append(merged.Rules, p.Rules...)
		merged.Version = cmp.Or(p.Version, merged.Version)
		if p.Exec != nil {
			merged.Exec = p.Exec
		}
		if p.Log != nil {
			merged.Log = p.Log
		}
	}
	return merged
}

// Split returns the members of a combined behaviour such as "istio+vault", so that a report can name the one that causes a loop. For any
// other behaviour, it returns just that behaviour.
func (p Parts) Split() []Parts {
	if p.members == nil {
		return []Parts{p}
	}
	return p.members
}

// Refusers returns the names of the admission plugins that simulate a managed platform, such as GKE Autopilot. If one of these plugins
// rejects a workload, the operator under test is not blamed.
func (p Parts) Refusers() []string {
	if p.managedPlugins != nil || !p.Managed {
		return p.managedPlugins
	}
	var names []string
	for _, plugin := range slices.Concat(p.Early, p.Plugins) {
		names = append(names, plugin.Name())
	}
	return names
}

// Acts reports whether the behaviour can change stored objects, and so could be the cause of a loop. One that only adds kinds, or only
// answers pods/exec and pods/log, cannot. A stub that fakes the operator's application never counts.
func (p Parts) Acts() bool {
	return !p.Stub && (p.WebhooksLast || len(p.Early)+len(p.Plugins)+len(p.Controllers)+len(p.Stateful) > 0)
}

// ForRun returns copies of the behaviours for one run, with new instances of the plugins and controllers that keep state. Build the run's
// API server and its controllers from the same copies, so that they share that state.
func ForRun(platform []Parts) []Parts {
	started := slices.Clone(platform)
	for i, parts := range platform {
		for _, start := range parts.Stateful {
			started[i] = Merge(parts.Name, started[i], start())
		}
		started[i].Stateful = nil
	}
	return started
}

// Webhooks returns, in order, the admission plugins that run at the point where kube-apiserver calls webhooks. These are the platform's own
// plugins, plus a plugin that calls the webhooks configured in the cluster.
func Webhooks(platform []Parts, route webhooks.Router, skipped func(webhook, why string)) []admission.Plugin {
	all, stored := Merge("", platform...), webhooks.New(route, skipped)
	if !all.WebhooksLast {
		return append(all.Plugins, stored)
	}
	return slices.Concat([]admission.Plugin{stored}, all.Plugins, []admission.Plugin{webhooks.ReinvokedAfter(all.Plugins, route, skipped)})
}
