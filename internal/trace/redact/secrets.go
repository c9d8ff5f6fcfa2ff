// Package redact keeps credentials out of reports, logs and errors.
//
// A value is hidden because of where it is, such as in a Secret's data or after "password=", or
// because of where it came from: a Secret, or a setting of the operator. An ordinary word that a
// Secret happens to hold, such as a user name, stays readable outside that Secret.
package redact

import (
	"encoding/base64"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Mark is the text that is shown in place of a hidden value.
const Mark = "<redacted>"

var secretKind = schema.GroupKind{Kind: "Secret"}

// Secrets knows which values to hide. It keeps hashes and never the values, in
// bounded memory. The zero value is ready, and it is safe for concurrent use.
type Secrets struct {
	mu     sync.RWMutex
	hidden secretIndex
	// public holds the names of objects, which stay readable even if a Secret repeats them.
	public hashSet
	// largeBytes counts the bytes of large secret values (longer than chunkSize) indexed so far. Once it passes largeBudget, only part of
	// each further value is indexed.
	largeBytes int
}

// setting is a value with the key, variable or flag that names it.
type setting struct{ name, value string }

// Learn records the credentials in the objects, so that they are hidden from then on. It finds them in Secrets and in the specs of
// unstructured objects, and skips nil objects.
//
// Pass all of a scenario's objects in one call. A Secret's value stays readable if it is just the name of another object, but Learn can
// tell that only if it has already seen the other object.
func (s *Secrets) Learn(objects ...client.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var settings []setting
	for _, object := range objects {
		switch o := object.(type) {
		case nil:
			continue
		case *corev1.Secret:
			if o == nil {
				continue
			}
			for key, value := range o.Data {
				settings = append(settings, setting{key, string(value)})
			}
			for key, value := range o.StringData {
				settings = append(settings, setting{key, value})
			}
		case *unstructured.Unstructured:
			if o == nil {
				continue
			}
			kind := o.GroupVersionKind()
			s.markPublic(kind.Kind)
			s.markPublic(kind.Group)
			switch {
			case kind.GroupKind() == secretKind:
				settings = appendData(settings, o.Object)
			case kind.Kind != "CustomResourceDefinition":
				settings = appendCredentials(settings, o.Object["spec"])
			}
		}
		s.markPublic(object.GetNamespace())
		s.markPublic(object.GetName())
	}
	s.learn(settings)
}

// LearnEnv records the secret values among environment variables, so that they are hidden from then on. Each variable is given as
// NAME=VALUE, and is treated like an entry of a Secret's data.
func (s *Secrets) LearnEnv(variables ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var settings []setting
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		// Skip a variable whose name shows it to be harmless, such as OPERAND_IMAGE. An image's tag may look as random as a password.
		isName := sensitivityOf(name) == descriptive && !strings.Contains(value, "://") && len(findByContext(value)) == 0
		if !isName && !isPath(value) && !isReference(value) {
			settings = append(settings, setting{name, value})
		}
	}
	s.learn(settings)
}

// LearnArgs records the credentials among a command's arguments, so that they are hidden from then on. Those are the values of flags
// such as --password, passwords in URLs, and arguments that are just a random-looking string.
func (s *Secrets) LearnArgs(args ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := valueIndexer{Secrets: s}
	for i := range args {
		name, value := Argument(args, i)
		switch level := sensitivityOf(name); {
		case isPath(value), isReference(value):
		case level >= maybeCredential, level == unknown && !strings.ContainsAny(value, " /.:=") && hasRandomWord(value):
			l.addValue(level, value)
		default:
			for _, at := range findByContext(value) {
				l.addValue(credential, value[at.from:at.to])
			}
		}
	}
}

// Argument splits the command-line argument args[i] into a flag and a value. It understands both "--flag=value" and a value that follows
// "--flag". The flag is "" if there is none.
func Argument(args []string, i int) (flag, value string) {
	if strings.HasPrefix(args[i], "-") {
		flag, value, _ = strings.Cut(args[i], "=")
		return flag, value
	}
	if i > 0 && strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") {
		flag = args[i-1]
	}
	return flag, args[i]
}

// Hides reports whether the value of a variable or a flag is a credential, or holds one.
func (s *Secrets) Hides(name, value string) bool {
	named := sensitivityOf(name) >= maybeCredential && value != "" && !isKeyword(value) && !isPath(value) && !isReference(value)
	return named || s.Scrub(value) != value
}

// isPath reports whether a value is a file's path. A leading slash is not proof, since a base64-encoded key may begin with one too.
func isPath(value string) bool {
	_, err := os.Stat(value)
	return strings.Contains(value, "/") && (err == nil || value[0] == '.' || value[0] == '/' && isWordsAndNumbers(value))
}

func (s *Secrets) learn(settings []setting) {
	for _, one := range settings {
		s.markPublic(one.name)
		if sensitivityOf(one.name) == descriptive && len(one.value) <= maxPasswordLength && isWordsAndNumbers(one.value) {
			s.public.add(hashFolded(one.value))
		}
	}
	for _, one := range settings {
		s.learnValue(sensitivityOf(one.name), one.value)
	}
}

func (s *Secrets) markPublic(name string) {
	if name != "" && s.public.add(hashFolded(name)) {
		for word := range strings.FieldsFuncSeq(name, isSeparator) {
			s.public.add(hashFolded(word))
		}
	}
}

func appendData(settings []setting, secret map[string]any) []setting {
	for _, section := range []string{"data", "stringData"} {
		fields, _ := secret[section].(map[string]any)
		for key, value := range fields {
			text, _ := value.(string)
			if section == "data" {
				if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
					text = string(decoded)
				}
			}
			settings = append(settings, setting{key, text})
		}
	}
	return settings
}

// appendCredentials searches decoded JSON for credentials, and appends them to settings. It takes the data of any embedded Secret, and any
// field or environment variable with a name such as "password".
func appendCredentials(settings []setting, value any) []setting {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			settings = appendCredentials(settings, item)
		}
	case map[string]any:
		if v["kind"] == secretKind.Kind {
			return appendData(settings, v)
		}
		for field, child := range v {
			text, isText := child.(string)
			if !isText {
				settings = appendCredentials(settings, child)
			} else if name := nameOfField(v, field); len(text) >= minSecretLength && sensitivityOf(name) == credential {
				settings = append(settings, setting{name, text})
			}
		}
	}
	return settings
}

// nameOfField returns the name that describes a field's value. That is normally the field's own name. For the field "value" of an
// environment variable such as {name: PASSWORD, value: x}, it is "PASSWORD".
func nameOfField(fields map[string]any, field string) string {
	if name, ok := fields["name"].(string); ok && field == "value" {
		return name
	}
	return field
}
