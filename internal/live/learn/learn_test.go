package learn

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

type podHook = webhook[*corev1.Pod]

func injectProxy(_ *admission.Request, p *corev1.Pod) {
	if p.Annotations["acme.example/injected"] == "" {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, "acme.example/injected", "true")
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: "PROXY", Value: "${HOST}:15001"})
		p.Spec.Containers = slices.Insert(p.Spec.Containers, 0, corev1.Container{Name: "proxy", Image: "acme.example/proxy:2", Args: []string{"--for", p.Name + "." + p.Namespace}})
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: p.Name + "-certs", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
}

const (
	crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced,
names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
properties: {size: {type: integer, default: 3}, tier: {type: string}}}}}}}]}}`
	widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {}}"
	app    = "image: 'app:1'"
)

// Each case learns a platform file from what a webhook does to some sample objects (test.seen), once from dry runs and once from an audit
// log. The learned file must mutate those samples, and similar objects (test.follow), exactly as the webhook does. It must not mutate the
// unrelated objects in test.beyond.
func TestWebhooks(t *testing.T) {
	for name, test := range map[string]struct {
		webhook                admission.Plugin
		seen, follow, beyond   []string
		followByProbes, absent []string
	}{
		"sidecar": {
			webhook: podHook(injectProxy),
			seen:    []string{pod("name: web", app)}, follow: []string{pod("name: db", "image: 'db:2'")},
			followByProbes: []string{pod("name: marked, annotations: {acme.example/injected: 'true'}", app)},
			beyond:         []string{pod("name: web, namespace: bank", app), deployment("name: web")},
			absent:         []string{"terminationMessage", "kube-api-access", "imagePullPolicy", "tolerations"},
		},
		"pull secrets, tolerations and a node selector": {
			webhook: podHook(func(_ *admission.Request, p *corev1.Pod) {
				p.Spec.ImagePullSecrets = append(p.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: "acme-registry"})
				p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: "pool", Value: p.Namespace}, corev1.Toleration{Key: "spot", Operator: "Exists"})
				p.Spec.NodeSelector = map[string]string{"acme.example/pool": "on"}
			}),
			seen: []string{pod("generateName: web-", app), pod("name: web, namespace: bank", app)}, follow: []string{pod("name: db, namespace: bank", app)},
		},
		"image mirror": {
			webhook: podHook(func(_ *admission.Request, p *corev1.Pod) {
				image := &p.Spec.Containers[0].Image
				*image = "mirror.acme.example/" + strings.TrimPrefix(*image, "quay.io/")
			}),
			seen:   []string{pod("name: a", app), pod("name: b", "image: 'quay.io/x/db:1'")},
			follow: []string{pod("name: c", "image: 'cache:7'"), pod("name: d", "image: 'quay.io/x/db:2'")},
			beyond: []string{pod("name: e", "image: 'ghcr.io/y/z:1'"), pod("name: f", "image: 'mirror.acme.example/app:1'")},
		},
		"resources, by default and by a minimum": {
			webhook: podHook(func(_ *admission.Request, p *corev1.Pod) {
				r := &p.Spec.Containers[0].Resources
				if r.Requests == nil {
					r.Requests = corev1.ResourceList{"cpu": resource.MustParse("500m")}
				} else if r.Requests.Cpu().MilliValue() < 250 {
					r.Requests["cpu"] = resource.MustParse("250m")
				}
			}),
			seen:   []string{pod("name: a", app), pod("name: b", app+", resources: {requests: {cpu: 100m}}")},
			follow: []string{pod("name: c", app+", resources: {requests: {cpu: '2'}}"), pod("name: d", app)},
		},
		"only the first container": {
			webhook: podHook(func(_ *admission.Request, p *corev1.Pod) { p.Spec.Containers[0].ImagePullPolicy = "Always" }),
			seen:    []string{pod("name: a", app+"}, {name: helper, "+app)},
		},
		"a label that opts in": {
			webhook: podHook(func(r *admission.Request, p *corev1.Pod) {
				if p.Labels["mesh"] == "on" {
					injectProxy(r, p)
				}
			}),
			seen:   []string{pod("name: a, labels: {app: a, mesh: 'on'}", app), pod("name: b, labels: {app: b}", app)},
			follow: []string{pod("name: c, labels: {app: c, mesh: 'on'}", app), pod("name: d, labels: {app: a}", app)},
		},
		"a label that all the objects have": {
			webhook: podHook(func(r *admission.Request, p *corev1.Pod) {
				if p.Labels["mesh"] == "on" {
					injectProxy(r, p)
				}
			}),
			seen:           []string{pod("name: a, labels: {app: a, mesh: 'on', tier: web}", app)},
			followByProbes: []string{pod("name: c, labels: {mesh: 'on'}", app), pod("name: d, labels: {app: a, tier: web}", app)},
		},
		"a namespace selector": {
			webhook: podHook(func(r *admission.Request, p *corev1.Pod) {
				if p.Namespace == "bank" {
					injectProxy(r, p)
				}
			}),
			seen: []string{pod("name: a", app), pod("name: a, namespace: bank", app)}, follow: []string{pod("name: b", app), pod("name: b, namespace: bank", app)},
		},
		"values from a table and from a label": {
			webhook: webhook[*appsv1.Deployment](func(_ *admission.Request, d *appsv1.Deployment) {
				metav1.SetMetaDataAnnotation(&d.ObjectMeta, "cost-centre", map[string]string{"shop": "17", "bank": "no"}[d.Namespace])
				metav1.SetMetaDataAnnotation(&d.ObjectMeta, "pager", "team-"+d.Labels["team"]+"@acme.example")
			}),
			seen:   []string{deployment("name: a, labels: {team: red}"), deployment("name: b, namespace: bank, labels: {team: blue}")},
			follow: []string{deployment("name: c, labels: {team: green}")},
		},
		"removals and a wrapped command": {
			webhook: podHook(func(_ *admission.Request, p *corev1.Pod) {
				c := &p.Spec.Containers[0]
				delete(p.Labels, "debug")
				c.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == "DEBUG" })
				c.Command, c.Args = []string{"/wrap"}, slices.Concat(c.Command, c.Args)
			}),
			seen: []string{pod("name: a, labels: {debug: x}", app+", command: [run], args: [-v], env: [{name: DEBUG, value: '1'}, {name: A}]")},
		},
		"a custom resource, and a finalizer": {
			webhook: webhook[*unstructured.Unstructured](func(_ *admission.Request, w *unstructured.Unstructured) {
				_ = unstructured.SetNestedField(w.Object, "gold", "spec", "tier")
				w.SetFinalizers([]string{"acme.example/backup"})
			}),
			seen: []string{strings.Replace(widget, "{}", "{size: 3}", 1)},
		},
	} {
		for _, route := range []string{"dry runs", "log"} {
			t.Run(name+" by "+route, func(t *testing.T) {
				real, run, stock := newCluster(t, test.webhook), newCluster(t), newCluster(t)
				isCustom := strings.Contains(test.seen[0], "Widget")
				if isCustom {
					real.create(crd)
					run.create(crd)
				}
				var platform *Platform
				if route == "log" {
					real.create(test.seen...)
					platform, real = learnFromLog(t, LogOptions{}, real.records()...), newCluster(t, test.webhook)
				} else {
					run.create(test.seen...)
					platform = real.learnFromRun(run)
				}
				expectNoMention(t, platform, append(test.absent, "does not always give", "fared differently")...)
				learned, objects := clusterWithPlatform(t, platform), slices.Concat(test.seen, test.follow)
				if isCustom {
					learned.create(crd)
					if route == "log" {
						real.create(crd)
					}
				}
				if route != "log" {
					objects = append(objects, test.followByProbes...)
				}
				for _, text := range objects {
					if wrong := differences(t, learned.create(text), real.create(text)); wrong != nil {
						t.Errorf("%s has %q by\n%s", text, wrong, platform.File)
					}
				}
				for _, text := range test.beyond {
					if wrong := differences(t, learned.create(text), stock.create(text)); wrong != nil {
						t.Errorf("%s has %q by\n%s", text, wrong, platform.File)
					}
				}
			})
		}
	}
}

func TestStockKubernetesTeachesNothing(t *testing.T) {
	objects := []string{
		crd, strings.Replace(widget, "{}", "{size: 3}", 1), deployment("name: web"), pod("generateName: web-", app+", resources: {limits: {cpu: '1'}}"),
		"{kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}",
		"{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}",
		strings.Replace(deployment("name: each"), "Deployment", "DaemonSet", 1), "{kind: Namespace, metadata: {name: other}}",
		"{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
		"{kind: Secret, metadata: {name: login}, stringData: {password: correct-horse-9}}",
	}
	real := newCluster(t)
	real.create(objects...)
	for _, platform := range []*Platform{learnFromLog(t, LogOptions{}, real.records()...), real.learnByDryRuns(objects...)} {
		if len(platform.Learned) > 0 || platform.Blind || platform.Observed < len(objects) {
			t.Errorf("from %d writes:\n%s", platform.Observed, platform.File)
		}
		clusterWithPlatform(t, platform)
	}
}

func TestTheSettingLiftsTheLimitToNamespaces(t *testing.T) {
	real := newCluster(t, podHook(injectProxy))
	learned, elsewhere := clusterWithPlatform(t, real.learnByDryRuns(pod("name: web", app)), AnyNamespace), pod("name: db, namespace: bank", app)
	if wrong := differences(t, learned.create(elsewhere), real.create(elsewhere)); wrong != nil {
		t.Error(wrong)
	}
}

func TestUpdates(t *testing.T) {
	web := deployment("name: web")
	for _, test := range []struct {
		name, registered      string
		exists, acts, wantsIt bool
		says                  string
	}{
		{"seen", "", true, true, true, ""},
		{"seen not to", "CREATE, UPDATE", true, false, false, ""},
		{"registered", "CREATE, UPDATE", false, true, true, "taken to do as on create"},
		{"registered for creates", "CREATE", false, false, false, "webhook hook.acme.example"},
		{"unknown", "", false, true, false, "on create only"},
	} {
		real := newCluster(t, webhook[*appsv1.Deployment](func(r *admission.Request, d *appsv1.Deployment) {
			if test.acts || r.Operation == admission.Create {
				metav1.SetMetaDataLabel(&d.ObjectMeta, "owner", "it-"+d.Name)
			}
		}))
		if test.registered != "" {
			real.create(webhookConfiguration("deployments", test.registered))
		}
		if test.exists {
			real.create(web)
		}
		platform := real.learnByDryRuns(web)
		learned := clusterWithPlatform(t, platform)
		if created, updated := learned.create(web).GetLabels()["owner"], learned.update(web).GetLabels()["owner"]; created != "it-web" || (updated != "") != test.wantsIt {
			t.Errorf("%s: the label is %q on create and %q on update, by\n%s", test.name, created, updated, platform.File)
		}
		expectFileContains(t, platform, test.says)
	}
}

func TestRandomValuesAndTimesStayNew(t *testing.T) {
	var calls int
	real := newCluster(t, webhook[*appsv1.Deployment](func(_ *admission.Request, d *appsv1.Deployment) {
		calls++
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, "request", fmt.Sprintf("req-%06d", calls))
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, "changed", time.Now().Format(time.RFC3339))
		if d.Labels["id"] == "" {
			metav1.SetMetaDataLabel(&d.ObjectMeta, "id", fmt.Sprint("x", calls))
		}
	}))
	real.create(webhookConfiguration("deployments", "'*'"))
	platform := real.learnByDryRuns(deployment("name: web"))
	expectFileContains(t, platform, "set: metadata.annotations.changed\n", "${string(now)}", "a random one stands for it")
	learned := clusterWithPlatform(t, platform)
	first := learned.create(deployment("name: web"))
	second := learned.update(toJSON(first.Object))
	if a, b := first.GetAnnotations()["request"], second.GetAnnotations()["request"]; a == b || len(a) != 10 || !strings.HasPrefix(b, "req-") {
		t.Errorf("the annotation is %q and then %q, by\n%s", a, b, platform.File)
	}
	if a, b := first.GetLabels()["id"], second.GetLabels()["id"]; a != b || a == "" {
		t.Errorf("the label is %q and then %q, by\n%s", a, b, platform.File)
	}
}

func TestCredentialsStayOut(t *testing.T) {
	const own, copied, injected, flag = "correct-horse-battery", "Zk39dLq0Pw7s", "hunter-two", "open-sesame"
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	var received string
	acme := webhook[client.Object](func(_ *admission.Request, o client.Object) {
		received += toJSON(o)
		switch o := o.(type) {
		case *corev1.Secret:
			o.Data["escrow"] = []byte(copied)
			o.Data["password"] = append([]byte("sealed:"), o.Data["password"]...)
		case *corev1.Pod:
			o.Spec.Containers[0].Env = append(o.Spec.Containers[0].Env, corev1.EnvVar{Name: "AGENT", Value: copied}, corev1.EnvVar{Name: "DB_PASSWORD", Value: injected},
				corev1.EnvVar{Name: "DB_URL", Value: "postgres://app:" + injected + "@db/shop"})
			o.Spec.Containers = append(o.Spec.Containers, corev1.Container{Name: "agent", Image: "agent:1", Args: []string{"--api-token", flag}})
		}
	})
	objects := []string{"{kind: Secret, metadata: {name: login}, stringData: {password: " + own + "}}", pod("name: web", app+", env: [{name: COPY, value: "+own+"}]")}
	real := newCluster(t, acme)
	byDryRuns := real.learnByDryRuns(objects...)
	if strings.Contains(received, own) || strings.Contains(received, encoded(own)) {
		t.Errorf("the cluster was sent the Secret's value: %s", received)
	}
	real.create(objects...)
	for _, platform := range []*Platform{byDryRuns, learnFromLog(t, LogOptions{}, real.records()...)} {
		expectNoMention(t, platform, own, encoded(own), encoded("sealed:"+own), copied, encoded(copied), injected, flag)
		expectFileContains(t, platform, "default: data.escrow", "name: DB_PASSWORD", "postgres://app:redacted@db/shop", "a placeholder stands for that")
		clusterWithPlatform(t, platform).create(objects...)
	}
}

func TestWhatTheClusterLacksOrRefuses(t *testing.T) {
	real := newCluster(t, podHook(injectProxy), admission.Mutate("acme", func(_ *admission.Request, o client.Object) error {
		switch o.(type) {
		case *corev1.ConfigMap:
			return errors.New("admission webhook \"names.acme.example\" denied the request: no\nversion: 2")
		case *corev1.Secret:
			return errors.New(`User "dev" cannot create resource "secrets"`)
		case *corev1.Service:
			return apierrors.NewBadRequest(`admission webhook "dns.acme.example" does not support dry run`)
		}
		return nil
	}))
	surroundings := []string{"{kind: Namespace, metadata: {name: new}}", "{kind: ServiceAccount, metadata: {name: own, namespace: new}}"}
	web := strings.Replace(pod("name: web, namespace: new", app), "spec: {", "spec: {serviceAccountName: own, ", 1)
	platform := real.learnByDryRuns(append(surroundings, web, crd, widget,
		"{kind: Secret, metadata: {name: a}}", "{kind: ConfigMap, metadata: {name: a}}", "{kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}")...)
	expectFileContains(t, platform,
		"namespace new: the cluster lacks it, so its objects went to bank", "ServiceAccount bank/own: the cluster lacks it", "Widget.example.com: none was sent", "or a user with --as",
		`ConfigMap shop/a: the cluster refused it: admission webhook "names.acme.example" denied the request: no version: 2`, "webhook dns.acme.example takes no dry runs")
	learned := clusterWithPlatform(t, platform)
	learned.create(surroundings...)
	real.create(surroundings...)
	if wrong := differences(t, learned.create(web), real.create(web)); wrong != nil {
		t.Errorf("%q by\n%s", wrong, platform.File)
	}
}

func TestWhatStockAdmissionTakesFromTheCluster(t *testing.T) {
	real := newCluster(t)
	real.update("{kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: regcred}]}")
	real.create(webhookConfiguration("pods", "CREATE"), "{kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: normal}, value: 100, globalDefault: true}")
	platform := real.learnByDryRuns(pod("name: web", app))
	expectFileContains(t, platform, serviceAccountAuthor, limitRangeAuthor)
	learned := clusterWithPlatform(t, platform)
	for _, text := range []string{pod("name: web", app), strings.Replace(pod("name: own", app), "spec: {", "spec: {imagePullSecrets: [{name: own}], ", 1)} {
		if wrong := differences(t, learned.create(text), real.create(text)); wrong != nil {
			t.Errorf("%q by\n%s", wrong, platform.File)
		}
	}
}

func TestTheOperatorsOwnWebhookIsNoPartOfThePlatform(t *testing.T) {
	own := admission.Mutate("webhook hook.acme.example", func(_ *admission.Request, p *corev1.Pod) error {
		metav1.SetMetaDataLabel(&p.ObjectMeta, "operators-own", "yes")
		return nil
	})
	real, run := newCluster(t, own, podHook(injectProxy)), newCluster(t, own)
	run.create(webhookConfiguration("pods", "CREATE"), pod("name: web", app))
	platform := real.learnFromRun(run)
	expectFileContains(t, platform, "name: proxy")
	expectNoMention(t, platform, "operators-own")
}

func TestOnlyReadsAndDryRunsLeave(t *testing.T) {
	for line, passes := range map[string]bool{"GET /a": true, "POST /a?dryRun=All": true, "PUT /a?dryRun=All": true, "POST /a": false, "PUT /a?dryRun=": false, "DELETE /a?dryRun=All": false} {
		method, target, _ := strings.Cut(line, " ")
		_, err := dryRunOnlyTransport{http.NewFileTransport(http.Dir(t.TempDir()))}.RoundTrip(httptest.NewRequest(method, target, nil))
		if (err == nil) != passes {
			t.Errorf("%s: %v", line, err)
		}
	}
}
