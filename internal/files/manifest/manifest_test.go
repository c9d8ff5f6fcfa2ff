package manifest

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

const (
	header = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
	first  = header + "data:\n  text: |\n    café 🙂\n    a/b\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"
	clean  = first + "---\n" + second

	firstJSON  = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\t\"metadata\": {\"name\": \"a\"},\n\t\"data\": {\"text\": \"café \\ud83d\\ude42\\na\\/b\\n\"}\n}"
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, text string) []Document {
	t.Helper()
	documents, err := Read("f.yaml", strings.NewReader(text))
	must(t, err)
	return documents
}

func contents(documents []Document) (objects []map[string]any) {
	for _, document := range documents {
		objects = append(objects, document.Object.Object)
	}
	return objects
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func asListItem(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

var equivalentFiles = map[string]string{
	"empty documents":    "---\n---\n# nothing\n---\n" + first + "--- # next\n{}\n---\nnull\n---\n" + second + "...\n---\n",
	"helm":               "Pulled: example.com/c:1\nDigest: sha256:00\n---\n# Source: c/a.yaml\n" + first + "---\n# Source: c/off.yaml\n---\n" + second,
	"directive":          "%YAML 1.2\n---\n" + clean,
	"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
	"joined with marks":  byteOrderMark + first + byteOrderMark + "---\n" + byteOrderMark + second,
	"PowerShell":         inUTF16(byteOrderMark+strings.ReplaceAll(clean, "\n", "\r\n"), binary.LittleEndian),
	"UTF-16 big-endian":  inUTF16(byteOrderMark+clean, binary.BigEndian),
	"List":               "apiVersion: v1\nitems:\n" + asListItem(first) + asListItem(second) + "kind: List\nmetadata: {resourceVersion: ''}\n",
	"typed list":         "apiVersion: v1\nkind: ConfigMapList\nitems:\n" + asListItem(first) + "- metadata: {name: b}\n",
	"empty List":         "kind: List\nitems: null\n---\n" + clean,
	"concatenated JSON":  byteOrderMark + firstJSON + secondJSON,
	"JSON array":         "[" + firstJSON + "," + secondJSON + "]",
	"JSON among YAML":    first + "---\n" + secondJSON,
	"merge keys":         "- &a\n  " + asListItem(first)[2:] + "- metadata: {name: b}\n  <<: [{kind: ConfigMap}, {kind: Other, apiVersion: v1}]\n",
	"aliases":            "- " + strings.Replace(asListItem(first)[2:], "v1", "&v v1", 1) + asListItem(strings.Replace(second, "v1", "*v", 1)),
	"harmless duplicate": clean + "  name: b\n",
	"dump": clean + `  uid: 6f1c
  resourceVersion: "12"
  generation: 3
  creationTimestamp: 2024-01-02T03:04:05Z
  managedFields: [{manager: kubectl}]
  ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: 77aa}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
status: {phase: Old}
`,
}

func TestEveryFormGivesTheSameObjects(t *testing.T) {
	want := contents(read(t, clean))
	if len(want) != 2 {
		t.Fatalf("the clean file gave %v", want)
	}
	for name, text := range equivalentFiles {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, contents(read(t, text))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestSources(t *testing.T) {
	for form, want := range map[string]string{
		"helm": "f.yaml:5 f.yaml:16", "PowerShell": "f.yaml:1 f.yaml:10", "List": "f.yaml:3 f.yaml:11", "concatenated JSON": "f.yaml:1 f.yaml:5",
	} {
		documents := read(t, equivalentFiles[form])
		if got := documents[0].Source + " " + documents[1].Source; got != want {
			t.Errorf("%s: got %s, want %s", form, got, want)
		}
	}
}

func TestScalarsAreTypedAsKubectlTypesThem(t *testing.T) {
	for _, scalar := range strings.Split(`yes|No|on|OFF|y|n|yEs|"yes"|'on'|true|True|~|null||0644|0o17|089|0x1F|0b11|1_000|+1|-0|1.0|1.10|1e3|1E-2|.5|1.|1e30|`+
		`9223372036854775807|9223372036854775808|12:30:45|2024-01-02|2024-01-02T03:04:05Z|500m|1.2.3|=|<<|!!str 12|!!str yes|!!int "12"|!!float 1|!!bool yes|`+
		`!!binary aGk=|!custom x|{1: a, true: b, 1.5: c, 0x10: d}|{on: a}`, "|") {
		text := "value: " + scalar + "\n"
		data, err := yaml.YAMLToJSON([]byte(text))
		must(t, err)
		var want any
		must(t, kjson.Unmarshal(data, &want))
		nodes, err := Decode("f.yaml", strings.NewReader(text))
		must(t, err)
		if diff := cmp.Diff(want, nodes[0].Value()); diff != "" {
			t.Errorf("%s: %s", scalar, diff)
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

var invalidFiles = []struct{ text, want string }{
	{"# nothing\n", "f.yaml: found no Kubernetes objects"},
	{clean + "data:\n  a: b\n  c: d\n e: f\n", "f.yaml:17: invalid YAML: did not find expected key"},
	{header + "data:\n\ta: b\n", "f.yaml:6: invalid YAML: found character that cannot start any token; indent with spaces"},
	{header + "data:\n  a: \"open\n  b: c\n", "f.yaml:6: invalid YAML: found unexpected end of stream"},
	{header + "data: *gone\nmore: 1\n", "f.yaml:5: invalid YAML: unknown anchor 'gone'"},
	{header + "data: {{ .Values.data }}\n", "f.yaml:5: this looks like a template"},
	{header + "data:\n\u00a0\u00a0a: b\n", "f.yaml:6: replace the no-break spaces"},
	{header + "  name: b\n", `f.yaml:5: the key "name" already has another value on line 4`},
	{first + second, `f.yaml:11: the key "metadata" already has another value on line 3; is a --- missing`},
	{header + "  labels: {version: 1.10}\n", `f.yaml:5: metadata.labels["version"] must be a string, but YAML reads it as a number: put it in quotes`},
	{header + "  namespace: no\n", "f.yaml:5: metadata.namespace must be a string"},
	{header + "x: .inf\n", "f.yaml:5: .inf is not a number that JSON can hold"},
	{header + "x: !!int one\n", `f.yaml:5: "one" is not a valid !!int`},
	{header + "x: {<<: 1}\n", "f.yaml:5: << can merge only mappings"},
	{header + "[a]: b\n", "f.yaml:5: a key must be a string, not a list"},
	{header + "# caf\xe9\n", "f.yaml:5: byte 0xe9 is not UTF-8"},
	{"\x1f\x8b\x08\x00", "f.yaml:1: holds a NUL byte"},
	{inUTF16(header, binary.LittleEndian), "f.yaml:1: holds a NUL byte, so it is binary, or UTF-16 with no byte-order mark"},
	{"NAME: a\nLAST DEPLOYED: today\nMANIFEST:\n---\n" + header + "\nNOTES:\n1. Run: this: {{\n", "f.yaml:10: the chart's NOTES are not YAML"},
	{"NAME: a\nLAST DEPLOYED: today\nMANIFEST:\n---\n" + header, "f.yaml:1: a release's status is not a manifest"},
	{header + "NOTES:\nSee the docs.\nOr ask.\n", "f.yaml:6: invalid YAML: could not find expected ':'; a chart's NOTES"},
	{"env:\n  PORT: {{port:metrics}}\n", "f.yaml:2: YAML takes the braces of {{port:metrics}} for its own: put the whole value in quotes"},
	{"a: b\ncommand: [./op, --port={{port}}]\n", "f.yaml:2: invalid YAML: did not find expected ',' or ']'; YAML takes the braces of {{port}}"},
	{header + "data:\n  enabled: yes\n", "f.yaml:6: data.enabled must be a string, but YAML reads it as true: put it in quotes"},
	{"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  new: 1\n  containers:\n  - env: [{value: 80}]\n", "f.yaml:7: spec.containers[0].env[0].value must be a string"},
	{"apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata:\n  key: not base64\n", "f.yaml:5: data.key is invalid: illegal base64"},
	{first + "---\napiversion: v1\nkind: Pod\n", `f.yaml:10: the object has no apiVersion; did you mean "apiVersion" for "apiversion" on line 10?`},
	{"apiVersion: a/b/c\nkind: Pod\n", "f.yaml:1: apiVersion \"a/b/c\" is not of the form"},
	{"apiVersion: v1\nkind: Pod\nmetadata: {namespace: x}\n", "f.yaml:1: the Pod has no metadata.name"},
	{"kind: List\nitems: {a: b}\n", "f.yaml:2: items must be a list"},
	{"kind: PodList\nitems: [{metadata: {name: a}}]\n", "f.yaml:1: the object has no apiVersion"},
	{"404 Not Found", "f.yaml:1: expected a Kubernetes object, but found a string"},
	{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "f.yaml:1: this is a kustomization"},
	{"{\n\"a\": 1\n\"b\": 2}", "f.yaml:3: invalid JSON"},
	{"{\n\"a\": [1,", "f.yaml:2: invalid JSON: the file ends"},
	{"{\n// why\n\"a\": 1}", "f.yaml:2: invalid YAML: did not find expected ',' or '}'; neither YAML nor JSON has // comments"},
	{"apiVersion:\u00a0v1\nkind: Pod\n", "f.yaml:2: invalid YAML: mapping values are not allowed in this context; replace the no-break"},
	{"a: &a [*a]\n", "f.yaml:1: the alias *a is inside its own anchor"},
	{aliasBomb(), "f.yaml:7: aliases expand past the limit of 32 MiB"},
	{strings.Repeat("[", 300) + strings.Repeat("]", 300), "f.yaml:1: nested deeper than the limit of 256"},
	{strings.Repeat("[", 20000), "f.yaml:1: nested deeper than the limit of 256"},
	{strings.Repeat(`{"a":`, 20000), "f.yaml:1: nested deeper than the limit of 256"},
	{"a: &a " + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "\nb: " + strings.Repeat("[", 200) + "*a" + strings.Repeat("]", 200), "f.yaml:2: nested deeper"},
}

func TestErrorsGiveFileLineAndCause(t *testing.T) {
	for _, fault := range invalidFiles {
		if _, err := Read("f.yaml", strings.NewReader(fault.text)); err == nil || !strings.HasPrefix(err.Error(), fault.want) {
			t.Errorf("got  %v\nwant %s", err, fault.want)
		}
	}
}

type endlessReader struct{}

func (endlessReader) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessStreamIsRefused(t *testing.T) {
	if _, err := Read("stdin", endlessReader{}); err == nil || !strings.Contains(err.Error(), "stdin: larger than the limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestADenseFileIsRefusedUnparsed(t *testing.T) {
	if _, err := Read("f.yaml", strings.NewReader("["+strings.Repeat("1,", maxEntries))); err == nil || !strings.Contains(err.Error(), "limit of 2000000") {
		t.Errorf("got %v", err)
	}
}

func TestCallersGetTheirOwnCopies(t *testing.T) {
	changed := read(t, equivalentFiles["dump"])[1]
	changed.Object.SetName("changed")
	changed.Owners[0].Name = "changed"
	if again := read(t, equivalentFiles["dump"])[1]; again.Object.GetName() != "b" || again.Owners[0].Name != "p" {
		t.Errorf("a change reached the cache: %+v", again)
	}
}

func TestCacheIsBounded(t *testing.T) {
	var c cache
	for i := range 100 {
		c.put(cacheKey{name: fmt.Sprint(i)}, &parsedFile{}, maxCacheBytes/4)
	}
	if len(c.entries) > 4 || c.get(cacheKey{name: "99"}) == nil {
		t.Errorf("the cache holds %v", c.entries)
	}
}
