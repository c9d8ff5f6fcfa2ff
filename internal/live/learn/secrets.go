package learn

import (
	"encoding/base64"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// placeholder replaces a credential. This word is also a valid label value and valid base64, so it is accepted in any such field.
const placeholder = "redacted"

// secretPlaceholder replaces each value in a Secret's data. It is "{}", because some types of Secret must hold JSON.
var secretPlaceholder = base64.StdEncoding.EncodeToString([]byte("{}"))

// redactText returns the replacement for a text that is or holds a credential, and whether it replaced anything.
func redactText(secrets *redact.Secrets, kind schema.GroupKind, path fieldpath.Path, text string) (_ string, hides bool) {
	if kind == secretKind && path.Under("data") {
		return secretPlaceholder, true
	}
	if redact.Field(kind, path, text) != text {
		return placeholder, true
	}
	if scrubbed := secrets.Scrub(text); scrubbed != text {
		if _, err := base64.StdEncoding.DecodeString(text); err == nil {
			return placeholder, true // a field of bytes must stay valid base64
		}
		return strings.ReplaceAll(scrubbed, redact.Mark, placeholder), true
	}
	// The text matches no Secret that has been seen, but a webhook may have copied it from some other Secret. So also hide the text if it
	// looks like a credential, or if its map key or environment variable has a name that suggests one.
	var noKnownSecrets redact.Secrets
	switch n := len(path); {
	case n > 1 && path.Leaf() == "value" && path[n-2].Key == "name":
		noKnownSecrets.LearnEnv(path[n-2].Value + "=" + text)
		hides = noKnownSecrets.Hides(path[n-2].Value, text)
	case n > 1 && (path[n-2].Field == "annotations" || path[n-2].Field == "data"):
		hides = noKnownSecrets.Hides(path.Leaf(), text) && !isName(text)
	}
	if hides {
		return placeholder, true
	}
	return text, false
}

// isName reports whether a text looks like the name of a credential, such as "signing-key", and not like its value.
func isName(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return (r < 'a' || r > 'z') && !strings.ContainsRune("-./", r) })
}

// withoutSecrets returns a copy of the value at the path, with a placeholder for each credential.
func withoutSecrets(secrets *redact.Secrets, kind schema.GroupKind, path fieldpath.Path, value any) any {
	switch value := value.(type) {
	case string:
		text, _ := redactText(secrets, kind, path, value)
		return text
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutSecrets(secrets, kind, path, item)
		}
		return items
	case map[string]any:
		if name, named := value["name"].(string); named && value["value"] != nil {
			path = appendStep(path, fieldpath.Step{InList: true, Key: "name", Value: name})
		}
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = withoutSecrets(secrets, kind, appendStep(path, fieldpath.Step{Field: name}), field)
		}
		return fields
	}
	return value
}

// learnArguments records the credentials in any argument list within a value, where a flag and its value are separate
// items, as in ["--password", "x"].
func learnArguments(secrets *redact.Secrets, value any) {
	switch value := value.(type) {
	case []any:
		var arguments []string
		for _, item := range value {
			if text, ok := item.(string); ok {
				arguments = append(arguments, text)
			}
			learnArguments(secrets, item)
		}
		for i := range arguments {
			if flag, text := redact.Argument(arguments, i); flag != "" && secrets.Hides(flag, text) {
				secrets.LearnArgs(flag + "=" + text)
			}
		}
	case map[string]any:
		for _, field := range value {
			learnArguments(secrets, field)
		}
	}
}
