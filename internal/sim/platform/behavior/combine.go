package behavior

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

// Combine returns one behaviour that does all that the members do, and that
// [Parts.Split] takes apart again.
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

// Merge returns one behaviour that does all that the pieces do. Unlike the result of [Combine], it cannot be split
// again.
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

// Split returns the members of a combination, or else the behaviour alone. A
// run lists them one by one, so that a report can blame just one.
func (p Parts) Split() []Parts {
	if p.members == nil {
		return []Parts{p}
	}
	return p.members
}

// Refusers names the admission plugins that came from Managed behaviours. The operator under test
// is not blamed if they refuse a workload.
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

// Acts reports whether the behaviour can change stored objects. A Stub does not count, and
// nor does a behaviour that only adds kinds, or answers exec and logs.
func (p Parts) Acts() bool {
	return !p.Stub && (p.WebhooksLast || len(p.Early)+len(p.Plugins)+len(p.Controllers)+len(p.Stateful) > 0)
}

// ForRun gives each behaviour fresh state. The server and the controllers of
// one run must be built from the same result.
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

// Webhooks returns the platform's plugins and the one that calls the cluster's
// stored webhooks, in the order in which they run.
func Webhooks(platform []Parts, route webhooks.Router, skipped func(webhook, why string)) []admission.Plugin {
	all, stored := Merge("", platform...), webhooks.New(route, skipped)
	if !all.WebhooksLast {
		return append(all.Plugins, stored)
	}
	return slices.Concat([]admission.Plugin{stored}, all.Plugins, []admission.Plugin{webhooks.ReinvokedAfter(all.Plugins, route, skipped)})
}
