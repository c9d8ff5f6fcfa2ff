package redact

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// Field returns a copy of a field's value that is redacted according to the field's path. For example, each value in a Secret's data is
// replaced by the placeholder [Mark]. A credential may also turn up under an ordinary path, so the caller must still pass the text to
// [Secrets.Scrub].
func Field(kind schema.GroupKind, path fieldpath.Path, value any) any {
	name := path.Leaf()
	if n := len(path); n > 1 && name == "value" && path[n-2].Key == "name" {
		name = path[n-2].Value
	}
	return hideField(kind == secretKind, path, name, value)
}

func hideField(inSecret bool, path fieldpath.Path, name string, value any) any {
	switch v := value.(type) {
	case nil, bool:
		return v
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = hideField(inSecret, path, name, item)
			// An item that follows a flag is that flag's value, as in a container's args: ["--password", "hunter2"].
			if flag, _ := v[max(i-1, 0)].(string); i > 0 && strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") {
				if text, _ := item.(string); !strings.HasPrefix(text, "-") && !isReference(text) {
					items[i] = hideField(inSecret, path, flag, items[i])
				}
			}
		}
		return items
	case map[string]any:
		if v["kind"] == secretKind.Kind {
			inSecret, path = true, nil
		}
		fields := make(map[string]any, len(v))
		for field, child := range v {
			fields[field] = hideField(inSecret, append(slices.Clip(path), fieldpath.Step{Field: field}), nameOfField(v, field), child)
		}
		return fields
	}
	text, isText := value.(string)
	// Tools such as kubectl keep a copy of the whole Secret in an annotation, whose name differs between tools. So assume that an
	// annotation holds such a copy if its value is JSON, has several lines, or is long.
	isCopy := path.Under("metadata", "annotations") && (!isText || strings.HasPrefix(text, "{") || strings.Contains(text, "\n") || len(text) > 2*maxPasswordLength)
	if inSecret && (path.Under("data") || path.Under("stringData") || isCopy) || text != "" && !isKeyword(text) && sensitivityOf(name) == credential {
		return Mark
	}
	return value
}

// findByContext finds credentials by the text around them, such as the password in a URL. That catches credentials which are not among the
// known secret values.
func findByContext(text string) []span {
	found := slices.Concat(findURLPasswords(text), findPrivateKeys(text))
	for _, a := range assignments(text) {
		if value := text[a.from:a.to]; !a.maybeProse && len(value) >= minSecretLength && !isKeyword(value) && !isReference(value) && sensitivityOf(a.name) == credential {
			found = append(found, a.span)
		}
	}
	for _, scheme := range []string{"Bearer ", "Basic "} {
		for from := range offsetsAfter(text, scheme) {
			at := span{from, skip(text, from, func(c byte) bool { return isBase64(c) || c == '.' || c == '=' })}
			if hasRandomWord(text[at.from:at.to]) {
				found = append(found, at)
			}
		}
	}
	// Hide a very long run of base64: it may be a key or compressed data, and nobody would read it.
	for _, at := range alphabetRuns(text, isBase64, 4*maxPasswordLength) {
		if run := text[at.from:at.to]; strings.ContainsAny(run, "0123456789") && lowerASCII(run) != run {
			found = append(found, at)
		}
	}
	return found
}

// isReference reports whether a value only names a variable or a placeholder.
func isReference(value string) bool {
	return strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${") || strings.Contains(value, "{{") && strings.Contains(value, "}}") && !strings.ContainsAny(value, "@=")
}

// findURLPasswords finds the passwords of scheme://user:password@host, and of MySQL's user:password@tcp(host).
func findURLPasswords(text string) (found []span) {
	const maxUserinfo = 512
	for host := range offsetsAfter(text, "@") {
		from := host - 1
		for from > max(host-maxUserinfo, 0) && strings.IndexByte(" \t\n\"", text[from-1]) < 0 {
			from--
		}
		userinfo := text[from : host-1]
		if at := strings.LastIndex(userinfo, "://"); at >= 0 {
			userinfo = userinfo[at+len("://"):]
		} else if !strings.HasPrefix(text[host:], "tcp(") {
			continue
		}
		user, password, _ := strings.Cut(userinfo, ":")
		if password != "" && !strings.Contains(user, "/") && !isReference(password) && !strings.HasPrefix(text[host:], "sha256:") {
			found = append(found, span{host - 1 - len(password), host - 1})
		}
	}
	return found
}

const privateKeyLine = "PRIVATE KEY-----"

// findPrivateKeys finds the bodies of private keys in PEM, however they are indented or escaped.
func findPrivateKeys(text string) (found []span) {
	for from := range offsetsAfter(text, privateKeyLine) {
		if !strings.Contains(text[max(from-len("-----BEGIN ENCRYPTED "+privateKeyLine), 0):from], "BEGIN ") {
			continue
		}
		body, _, _ := strings.Cut(text[from:], "-----")
		if strings.TrimSpace(body) != "" {
			found = append(found, span{from, from + len(body)})
		}
	}
	return found
}
