package learn

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/live/auditlog"
)

// configMapRecord returns the audit record of a write to the ConfigMap shop/app, made the given number of seconds after the log starts. The
// arguments request and response hold the ConfigMap's data as it was sent and as it was returned.
func configMapRecord(second int, user, verb, request, response string, webhooks ...auditlog.Webhook) *auditlog.Record {
	body := func(data string) []byte {
		if data == "" {
			return nil
		}
		return fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"app","namespace":"shop","uid":"1"},"data":%s}`, data)
	}
	return &auditlog.Record{
		ID: fmt.Sprint(second), Time: time.Unix(int64(second), 0), User: "system:serviceaccount:system:" + user, Verb: verb, Code: 200,
		Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Namespace: "shop", Name: "app", Request: body(request), Response: body(response), Webhooks: webhooks,
	}
}

func patchBy(name, patch string) auditlog.Webhook {
	return auditlog.Webhook{Name: name, Mutated: true, Patch: []byte(patch)}
}

const appConfig = "{kind: ConfigMap, metadata: {name: app}, data: {level: debug}}"

var (
	addsSite    = patchBy("site.acme.example", `[{"op":"add","path":"/data/site","value":"eu"}]`)
	lowersLevel = patchBy("level.acme.example", `[{"op":"replace","path":"/data/level","value":"info"}]`)
)

func TestEachWayThatALogShowsAWrite(t *testing.T) {
	const sent, stored = `{"level":"debug"}`, `{"level":"info","site":"eu"}`
	for name, record := range map[string]*auditlog.Record{
		"both bodies":      configMapRecord(1, "operator", "create", sent, stored, addsSite, lowersLevel),
		"only the request": configMapRecord(1, "operator", "create", sent, "", addsSite, lowersLevel),
		"an update":        configMapRecord(1, "operator", "update", sent, stored, addsSite, lowersLevel),
		"a patch":          configMapRecord(1, "operator", "patch", sent, stored, addsSite, lowersLevel),
	} {
		platform := learnFromLog(t, LogOptions{}, record)
		if got := toJSON(clusterWithPlatform(t, platform).create(appConfig).Object["data"]); got != stored {
			t.Errorf("%s: got %s by\n%s", name, got, platform.File)
		}
		if got := strings.Join(platform.Learned, "\n") + "\n"; !strings.Contains(got, "data.level\n") || len(platform.Learned) != 2 ||
			!strings.HasPrefix(platform.Learned[0], "webhook level.acme.example") || !strings.HasSuffix(platform.Learned[1], ": data.site") {
			t.Errorf("%s: learned %s", name, got)
		}
	}
}

func TestALogWithoutBodiesNamesTheWebhook(t *testing.T) {
	refused := configMapRecord(2, "operator", "create", "", "")
	refused.Refusal = &metav1.Status{Message: `admission webhook "names.acme.example" denied the request: no`}
	platform := learnFromLog(t, LogOptions{}, configMapRecord(1, "operator", "create", "", "", auditlog.Webhook{Name: "site.acme.example", Mutated: true}), refused)
	if !platform.Blind || len(platform.Learned) > 0 {
		t.Errorf("learned %q", platform.Learned)
	}
	expectFileContains(t, platform, "configmaps: site.acme.example changes them, but the log has no bodies", "webhook names.acme.example refuses some")
}

func TestTheLatestOfLikeWritesCounts(t *testing.T) {
	site := func(second int, data string) *auditlog.Record {
		return configMapRecord(second, "operator", "create", `{}`, data)
	}
	upgraded := learnFromLog(t, LogOptions{}, site(1, `{"site":"old"}`), site(2, `{"site":"old"}`), site(3, `{"site":"new"}`))
	expectFileContains(t, upgraded, "value: new", "the latest counts")
	expectNoMention(t, upgraded, "value: old")
	if removed := learnFromLog(t, LogOptions{}, site(1, `{"site":"old"}`), site(2, `{}`)); len(removed.Learned) > 0 {
		t.Errorf("learned %q", removed.Learned)
	}
}

func TestControllersAreLearnedAroundTheOperator(t *testing.T) {
	const own, kept = `{"level":"debug"}`, `{"level":"info","site":"eu"}`
	records := []*auditlog.Record{
		configMapRecord(10, "operator", "create", own, own), configMapRecord(15, "policy", "update", kept, kept),
		configMapRecord(16, "operator", "update", own, own), configMapRecord(21, "policy", "patch", kept, kept),
		configMapRecord(30, "person", "patch", `{"note":"x"}`, `{"level":"info","site":"eu","note":"x"}`),
	}
	expectFileContains(t, learnFromLog(t, LogOptions{Operator: "operator"}, records...),
		"controllers:\n  - name: system/policy", "after: 5s", "default: data.site", "set: data.level", "system/person changed it only once")
	expectNoMention(t, learnFromLog(t, LogOptions{}, records...), "controllers:")

	log := NewLog(LogOptions{Operator: "opertor"})
	if err := log.Add(records[0]); err != nil {
		t.Fatal(err)
	}
	if _, err := log.Platform(""); err == nil || !strings.Contains(err.Error(), "its writers are: system/operator") {
		t.Errorf("got %v", err)
	}
}

func TestALongLogIsNotKept(t *testing.T) {
	log := NewLog(LogOptions{})
	for n := range 5000 {
		record := configMapRecord(n, "operator", "update", `{}`, `{"site":"eu"}`, addsSite)
		record.Name = fmt.Sprint("app-", n%500)
		if err := log.Add(record); err != nil {
			t.Fatal(err)
		}
	}
	platform, err := log.Platform("")
	if err != nil || platform.Observed != groupsPerBucket*writesPerGroup {
		t.Fatalf("got %+v, %v", platform, err)
	}
	expectFileContains(t, platform, "only 50 of them")

	for n := range 3000 {
		record := configMapRecord(n, "operator", "create", `{}`, `{"site":"eu"}`, addsSite)
		record.Namespace, record.Name = fmt.Sprint("tenant-", n%100), fmt.Sprint("app-", n)
		if err := log.Add(record); err != nil {
			t.Fatal(err)
		}
	}
	log.samples = nil
	if platform, err = log.Platform(""); err != nil || platform.Observed > maxComparedWrites+writesPerGroup {
		t.Fatalf("got %+v, %v", platform, err)
	}
	expectFileContains(t, platform, "choose a namespace with -n", "'tenant-0'", "'tenant-99'")
}

func TestLogsOfTwoClustersAreRefused(t *testing.T) {
	log := NewLog(LogOptions{})
	if first, second := log.Add(&auditlog.Record{Cluster: "eu"}), log.Add(&auditlog.Record{Cluster: "us"}); first != nil || second == nil {
		t.Errorf("got %v and %v", first, second)
	}
}
