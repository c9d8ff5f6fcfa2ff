package main

import (
	"regexp"
	"strings"
)

// commandLineTerms rewrites advice that is meant for Go tests so that it suits the command line. For example, "Limits.Timeout" becomes
// "--timeout".
var commandLineTerms = strings.NewReplacer(
	"add it to Scenario.Objects, or its kind to Scenario.CRDs", "load it, or its CRD, with -f",
	"add an object that one of them watches to Scenario.Objects", "load an object that it watches with -f",
	"put the object that it needs before it in Scenario.Objects", "load the object that it needs with -f",
	"add its CRD to Scenario.CRDs", "load its CRD with -f",
	"add the CRD of that kind to Scenario.CRDs", "load the CRD of that kind with -f",
	"harness.WithServiceAccount names another", "--deployment gives it that Deployment's account",
	"platform.StandIn", "--platform stand-in=KIND.VERSION.GROUP",
	"the platform stand-in=", "--platform stand-in=",
	"no candidate reconciled or wrote anything", "the operator wrote nothing but Leases and Events",
	" never reconciled and wrote nothing", " wrote nothing",
	"no running candidate serves", "the operator does not serve",
	"mount that file for the binary, as", "give it that file with --mount",
	"run it in a folder that has", "use --workdir to run it in a folder that has",
	"give the candidate a stub for that call", "answer that call with a stub in a --scenario file",
	"set Scenario.RealClock", "use --real-clock",
	"name its webhook port", "name its port with --webhook-port",
	"set that variable for the binary, which", "set that variable with --env, since the operator",
	"and longer timers were not seen", "and longer timers were not seen; --quiet-for watches for longer",
	"give the fields valid values with fuzz.Values or fuzz.Generate, or keep them as they are with fuzz.Pin", "keep those fields as they are with --pin",
	"two searches in one test each need a Scenario.Name", "each scenario needs a --save-in of its own",
	"Scenario.Strict", "--strict",
	"Scenario.Allow", "allow",
	"Limits.Timeout", "--timeout",
	"Limits.Horizon", "--quiet-for",
	"Limits.Iterations", "the scenario file's limits.iterations",
	"Limits.ChangesPerObject", "the scenario file's limits.changesPerObject",
	"Limits.ForcedPasses", "the scenario file's limits.forcedPasses",
)

func inCommandLineTerms(text string) string { return commandLineTerms.Replace(text) }

var goFieldKey = regexp.MustCompile(`[{ ][A-Z]\w+: (reports\.\w+)?`)

// allowanceInYAML rewrites a suggested allowance so that it can be pasted into a scenario file.
// For example, harness.Allowance{Kind: "Pod"} becomes allow: [{kind: "Pod"}].
func allowanceInYAML(literal string) string {
	fields, ok := strings.CutPrefix(literal, "harness.Allowance")
	if !ok {
		return literal
	}
	return "allow: [" + goFieldKey.ReplaceAllStringFunc(fields, func(field string) string {
		return strings.ToLower(strings.Replace(field, "reports.", "", 1))
	}) + "]"
}
