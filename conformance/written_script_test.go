package conformance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// script is a sequence of requests from a file in testdata. testdata/README.md gives the notation.
type script struct {
	file, title string
	steps       []scriptStep
}

// scriptStep is one request of a script. Its text may still hold ${name.path} references to saved answers.
type scriptStep struct {
	location string
	text     string
}

// namespace returns the script's own namespace. The script also uses it as a prefix for cluster-scoped names.
func (s script) namespace() string { return strings.ReplaceAll(strings.ToLower(s.title), " ", "-") }

var (
	macroPattern  = regexp.MustCompile(`\$[A-Za-z]+`)
	optionPattern = regexp.MustCompile(`^([a-z]+)=(\S*)\s*`)
)

func loadScripts(t *testing.T) (scripts []script) {
	t.Helper()
	files, err := filepath.Glob("testdata/requests/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no written requests: %v", err)
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		scripts = append(scripts, parseScripts(filepath.Base(file), string(content))...)
	}
	return scripts
}

// statement is a line of a script, joined with its indented continuation lines. It may be a template with the placeholder "<>". It is then
// run once for each variant: a following line of the form "| text", whose text replaces the placeholder.
type statement struct {
	scriptStep
	variants []scriptStep
}

func parseStatements(file, content string) (statements []statement) {
	for i, line := range strings.Split(content, "\n") {
		step := scriptStep{fmt.Sprintf("%s:%d", file, i+1), strings.TrimSpace(line)}
		switch variant, isVariant := strings.CutPrefix(step.text, "| "); {
		case step.text == "" || step.text[0] == '#':
		case isVariant:
			last := &statements[len(statements)-1]
			last.variants = append(last.variants, scriptStep{step.location, variant})
		case line[0] == ' ':
			statements[len(statements)-1].text += " " + step.text
		default:
			statements = append(statements, statement{scriptStep: step})
		}
	}
	return statements
}

func parseScripts(file, content string) (scripts []script) {
	macros := map[string]string{}
	for _, s := range parseStatements(file, content) {
		switch keyword, rest, _ := strings.Cut(s.text, " "); keyword {
		case "let":
			name, value, _ := strings.Cut(rest, " = ")
			macros["$"+name] = value
		case "==":
			scripts = append(scripts, script{file: file, title: rest})
			macros["$NS"] = scripts[len(scripts)-1].namespace()
		default:
			current := &scripts[len(scripts)-1]
			if s.variants == nil {
				s.variants = []scriptStep{{location: s.location}}
			}
			for _, variant := range s.variants {
				text := strings.ReplaceAll(expandMacros(s.text, macros), "<>", expandMacros(variant.text, macros))
				current.steps = append(current.steps, scriptStep{variant.location, text})
			}
		}
	}
	return scripts
}

// expandMacros replaces each $name that the script has defined. It leaves other names, such as a patch's $retainKeys, alone.
func expandMacros(text string, macros map[string]string) string {
	return macroPattern.ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := macros[name]; ok {
			return expandMacros(value, macros)
		}
		return name
	})
}

// scriptRequest is a script's step, parsed from the form "VERB target options body".
type scriptRequest struct {
	verb, target, body string
	options            map[string]string
}

func parseRequest(text string) scriptRequest {
	r := scriptRequest{options: map[string]string{}}
	r.verb, text, _ = strings.Cut(text, " ")
	r.target, r.body, _ = strings.Cut(text, " ")
	for option := optionPattern.FindStringSubmatch(r.body); option != nil; option = optionPattern.FindStringSubmatch(r.body) {
		r.options[option[1]], r.body = option[2], r.body[len(option[0]):]
	}
	return r
}
