package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

var (
	// flagsOmittedFromRerun are left out of the command that a report gives for repeating the run, since they cannot affect the verdict.
	flagsOmittedFromRerun = []string{"json", "junit", "html", "sarif", "markdown", "log", "workers"}
	shellSafeWord         = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	invalidInVariableName = regexp.MustCompile(`[^A-Z0-9]+`)
)

// rerunCommand returns a shell command that repeats this run, without omitFlags and with extraArgs. Reports show the command and may be
// published, so each credential in it is replaced by an environment variable.
func (s *session) rerunCommand(omitFlags, extraArgs []string) string {
	words := strings.Fields(s.cmd.CommandPath())
	flags := s.cmd.Flags()
	flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(flagsOmittedFromRerun, flag.Name) && !slices.Contains(omitFlags, flag.Name) {
			words = append(words, s.rerunFlagArgs(flag)...)
		}
	})
	words = append(words, extraArgs...)
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	if flags.NArg() > 0 {
		words = slices.Concat(words, []string{"--", shellQuote(flags.Arg(0))}, s.rerunOperatorArgs(flags.Args()[1:]))
	}
	return strings.Join(words, " ")
}

func shellQuote(word string) string {
	if shellSafeWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// rerunFlagArgs turns a parsed flag back into arguments, for the command that a report gives to repeat the run. It drops "--platform all",
// so that the command repeats one run and not the whole matrix. It also drops the value of a --env that holds a credential.
func (s *session) rerunFlagArgs(flag *pflag.Flag) (words []string) {
	name := "--" + flag.Name
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand
	}
	values := []string{flag.Value.String()}
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}
	for _, value := range values {
		variable, setting, _ := strings.Cut(value, "=")
		switch {
		case flag.NoOptDefVal == value:
			words = append(words, name)
		case flag.NoOptDefVal != "":
			words = append(words, name+"="+value)
		case flag.Name == "platform" && isAllPlatforms(value):
		case flag.Name == "env" && s.secrets.Hides(variable, setting):
			words = append(words, name, variable)
		default:
			words = append(words, name, value)
		}
	}
	return words
}

// rerunOperatorArgs quotes the operator's arguments for a shell. It replaces each credential with a variable that the user must set:
// --token=abc becomes --token="${TOKEN:?}".
func (s *session) rerunOperatorArgs(args []string) (words []string) {
	var usedVariables []string
	if env, ok := s.cmd.Flags().Lookup("env").Value.(pflag.SliceValue); ok {
		for _, setting := range env.GetSlice() {
			variable, _, _ := strings.Cut(setting, "=")
			usedVariables = append(usedVariables, variable)
		}
	}
	for i, arg := range args {
		name, value := redact.Argument(args, i)
		if !s.secrets.Hides(name, value) {
			words = append(words, shellQuote(arg))
			continue
		}
		variable := strings.TrimLeft(invalidInVariableName.ReplaceAllString(strings.ToUpper(name), "_"), "_0123456789")
		// Fall back on the argument's position, as in ARG4, if its flag gives no usable variable name or that name is in use.
		if len(variable) < 2 || slices.Contains(usedVariables, variable) {
			variable = fmt.Sprint("ARG", i+1)
		}
		usedVariables = append(usedVariables, variable)
		flag := strings.TrimSuffix(arg, value)
		if flag != "" {
			flag = shellQuote(flag)
		}
		words = append(words, flag+`"${`+variable+`:?}"`)
	}
	return words
}
