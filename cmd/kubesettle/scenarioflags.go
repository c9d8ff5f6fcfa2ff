package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/bundle"
	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/scenariofile"
	"github.com/kubesettle/kubesettle/harness"
)

// scenarioFlags describe the scenario for the run, fuzz and learn subcommands. They add to a --scenario file, or override its
// settings.
type scenarioFlags struct {
	cluster              clusterFlags
	file, backend        string
	process              scenariofile.Process
	env, conditions      []string
	quietFor, timeout    time.Duration
	seed                 uint64
	strict, realClock    bool
	mounts, allowNetwork []string
	log                  string
}

func (f *scenarioFlags) register(cmd *cobra.Command) {
	f.cluster.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.file, "scenario", "", "read manifests, platforms, processes, steps, allowances and limits from `FILE`")
	flags.StringVar(&f.backend, "backend", "", "the control plane, by `NAME`: sim (the default) or envtest")
	flags.StringVar(&f.process.Name, "name", "", "the operator's `NAME` in reports (default: that of its binary)")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable for the operator, as `NAME=VALUE`, or NAME to take its value from here (repeatable)")
	flags.StringVar(&f.process.Workdir, "workdir", "", "run the operator in `FOLDER`")
	flags.StringVar(&f.process.Deployment, "deployment", "", "take the operator's arguments, variables and volumes from Deployment `NAME`, NAME/CONTAINER or none (default: the likeliest)")
	flags.IntVar(&f.process.WebhookPort, "webhook-port", 0, "send webhook calls to the operator's `PORT` (default: the one that their Service leads to, or 9443)")
	flags.StringArrayVar(&f.mounts, "mount", nil, "let the operator use a file or folder of yours, as `PATH[:/TARGET]` (repeatable)")
	flags.StringArrayVar(&f.allowNetwork, "allow-network", nil, "let the operator reach the real `HOST:PORT`, where * stands for any text (repeatable)")
	flags.BoolVar(&f.realClock, "real-clock", false, "run in real time, even if the operator could run in virtual time")
	flags.StringArrayVar(&f.conditions, "require-condition", nil, "fail unless `CONDITION` is reached: Ready, or [KIND[/NAME]:]TYPE[=STATUS] (repeatable)")
	flags.DurationVar(&f.quietFor, "quiet-for", 0, "the `TIME` for which the cluster must stay quiet at the end (default 3h1m, or 1m10s on the real clock)")
	flags.DurationVar(&f.timeout, "timeout", 0, "the `TIME` for which it may go on changing (default 8 times --quiet-for)")
	flags.Uint64Var(&f.seed, "seed", 0, "the `NUMBER` that fixes generated names, UIDs and fuzz cases")
	flags.BoolVar(&f.strict, "strict", false, "also fail calls that are only wasted, such as a write of what is already stored")
	flags.StringVar(&f.log, "log", "kubesettle.log", "write the operator's output to `FILE`, or - for standard error")
	cobra.CheckErr(cmd.MarkFlagFilename("scenario", "yaml", "yml", "json"))
	cobra.CheckErr(cmd.MarkFlagDirname("workdir"))
	backends := []string{string(harness.Simulator), string(harness.Envtest)}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp)))
}

// requireArgsAfterDash rejects positional arguments before "--". In "-f a.yaml b", b could be meant as a second file or as the
// operator.
func requireArgsAfterDash(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return usageError(cmd, fmt.Errorf("unexpected argument %q: put -f before each file, and -- before the operator's command", args[0]))
	}
	return nil
}

// scenarioConfig is the scenario file, if any, merged with the command line's flags.
type scenarioConfig struct {
	*scenariofile.File
	// matrix is set if the user asked for a run on every platform, as with "--platform all".
	matrix bool
	// containers maps each process's name to the Deployment's container that would run it on a real cluster.
	containers map[string]bundle.Container
	// notes tell the user, in the report, what was chosen for them, such as the operator's Deployment.
	notes []string
}

func (f *scenarioFlags) load(cmd *cobra.Command, argv []string) (c *scenarioConfig, err error) {
	c = &scenarioConfig{File: new(scenariofile.File), containers: map[string]bundle.Container{}}
	if f.file != "" {
		if c.File, err = scenariofile.Load(f.file); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(f.applyOverrides(cmd, c), f.addProcess(c, argv)); err != nil {
		return nil, usageError(cmd, err)
	}
	f.cluster.namespace = c.Namespace
	documents, err := f.cluster.loadManifests(cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	for _, document := range c.Documents {
		document.Object.SetNamespace(cmp.Or(document.Object.GetNamespace(), c.Namespace))
	}
	c.Documents = append(c.Documents, documents...)
	for _, process := range c.Processes {
		if err := c.findContainer(process); err != nil {
			return nil, err
		}
	}
	// Build the scenario once only to validate it, so that a mistake is reported before the previous run's log is overwritten.
	_, err = c.buildScenario(func(string) io.Writer { return nil })
	return c, err
}

func (f *scenarioFlags) applyOverrides(cmd *cobra.Command, c *scenarioConfig) error {
	for name, value := range map[string]time.Duration{"quiet-for": f.quietFor, "timeout": f.timeout} {
		if cmd.Flags().Changed(name) && value <= 0 {
			return fmt.Errorf("--%s is %s, and must be more than zero", name, value)
		}
	}
	c.Namespace, c.Backend, c.Strict = cmp.Or(f.cluster.namespace, c.Namespace), cmp.Or(f.backend, c.Backend), f.strict || c.Strict
	c.Limits.Horizon, c.Limits.Timeout = cmp.Or(f.quietFor, c.Limits.Horizon), cmp.Or(f.timeout, c.Limits.Timeout)
	c.RealClock = f.realClock || c.RealClock
	if cmd.Flags().Changed("seed") {
		c.Seed = f.seed
	}
	// A --platform flag cancels an "all" in the scenario file, so that the user can rerun a single platform.
	if len(f.cluster.platforms) > 0 {
		c.Platforms = slices.DeleteFunc(c.Platforms, isAllPlatforms)
	}
	for _, selection := range f.cluster.platforms {
		if !slices.Contains(c.Platforms, selection) {
			c.Platforms = append(c.Platforms, selection)
		}
	}
	c.matrix = slices.ContainsFunc(c.Platforms, isAllPlatforms)
	c.Platforms = slices.DeleteFunc(c.Platforms, isAllPlatforms)
	for _, text := range f.conditions {
		condition, err := scenariofile.ParseCondition(text)
		if err != nil {
			return err
		}
		c.Require = append(c.Require, condition)
	}
	return nil
}

func isAllPlatforms(selection string) bool { return selection == scenariofile.AllPlatforms }

func (f *scenarioFlags) addProcess(c *scenarioConfig, argv []string) error {
	p := f.process
	switch {
	case len(argv) > 0:
		p.Command, p.Name = argv, cmp.Or(p.Name, filepath.Base(argv[0]))
		c.Processes = append(c.Processes, p)
	case len(c.Processes) == 0:
		return errors.New("there is no operator to run; put its command after --, as in: -f config/ -- ./bin/manager")
	case p.Name != "" || p.Workdir != "" || p.Deployment != "" || p.WebhookPort != 0:
		return errors.New("--name, --workdir, --deployment and --webhook-port are about the command after --; the scenario file has keys for its own processes")
	}
	c.Name = cmp.Or(c.Name, c.Processes[0].Name)
	env := map[string]string{}
	for _, variable := range f.env {
		name, value, hasValue := strings.Cut(variable, "=")
		if !hasValue {
			if value, hasValue = os.LookupEnv(name); !hasValue {
				return fmt.Errorf("--env %s has no value, and no such variable is set here; write %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	for i, process := range c.Processes {
		c.Processes[i].Env = map[string]string{}
		maps.Copy(c.Processes[i].Env, process.Env)
		maps.Copy(c.Processes[i].Env, env)
		c.Processes[i].Mounts = slices.Concat(process.Mounts, f.mounts)
		c.Processes[i].AllowNetwork = slices.Concat(process.AllowNetwork, f.allowNetwork)
	}
	return nil
}

func (c *scenarioConfig) findContainer(p scenariofile.Process) error {
	operator, rivals, err := bundle.FindOperator(c.Documents, p.Command[0], p.Deployment)
	c.containers[p.Name] = operator
	switch {
	case len(rivals) > 0:
		c.notes = append(c.notes, fmt.Sprintf("%s stands in for no Deployment, since any of %v could be its own; choose with --deployment", p.Name, rivals))
	case operator.Name != "" && p.Deployment == "":
		c.notes = append(c.notes, fmt.Sprintf("%s stands in for Deployment %s, container %s; --deployment changes that", p.Name, operator.Deployment, operator.Name))
	}
	return err
}

// buildScenario returns the harness.Scenario to run. logOf gives the writer for each process's output.
func (c *scenarioConfig) buildScenario(logOf func(process string) io.Writer) (s harness.Scenario, err error) {
	s = harness.Scenario{Name: c.Name, Allow: c.Allow, Limits: c.Limits, Seed: c.Seed, Strict: c.Strict, RealClock: c.RealClock, Backend: harness.Backend(c.Backend)}
	if s.Platform, err = (&clusterFlags{platforms: c.Platforms}).parsePlatforms(); err != nil {
		return s, err
	}
	for _, object := range bundle.Objects(c.Documents) {
		s.Objects = append(s.Objects, object)
	}
	stepContext := scenariofile.StepContext{Namespace: c.Namespace, Documents: c.Documents}
	stepContext.Candidate = func(p scenariofile.Process) (harness.Candidate, error) { return c.candidate(p, logOf(p.Name)) }
	for _, process := range c.Processes {
		candidate, err := stepContext.Candidate(process)
		if err != nil {
			return s, err
		}
		s.Candidates = append(s.Candidates, candidate)
	}
	for _, condition := range c.Require {
		step, err := condition.Step(c.Documents)
		if err != nil {
			return s, err
		}
		s.Steps = append(s.Steps, step)
	}
	for _, build := range c.Steps {
		step, err := build(stepContext)
		if err != nil {
			return s, err
		}
		s.Steps = append(s.Steps, step)
	}
	return s, nil
}

// candidate turns an operator's process into a harness.Candidate. If p names no Deployment, it inherits the Deployment of the process that
// had the same name when the scenario began. So a binary keeps its Deployment across an upgrade step.
func (c *scenarioConfig) candidate(p scenariofile.Process, log io.Writer) (_ harness.Candidate, err error) {
	operator := c.containers[p.Name]
	if p.Deployment != "" {
		operator, _, err = bundle.FindOperator(c.Documents, p.Command[0], p.Deployment)
	}
	options := harness.ProcessOptions{
		Dir: p.Workdir, Namespace: c.Namespace, Deployment: operator.Deployment, Container: operator.Name, WebhookPort: p.WebhookPort, Log: log,
		Mounts: p.Mounts, AllowNetwork: p.AllowNetwork, Stubs: c.Stubs,
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		options.Env = append(options.Env, name+"="+p.Env[name])
	}
	return harness.Process(p.Name, p.Command, harness.WithProcessOptions(options)), err
}
