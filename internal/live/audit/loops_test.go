package audit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	pullSecrets  = `{"spec":{"imagePullSecrets":[{"name":"regcred"}],"priority":0}}`
	addsRequests = `[{"op":"add","path":"/spec/resources","value":{"cpu":"500m"}}]`
)

func restartedPod(period time.Duration, turns int) func(*script) {
	return func(s *script) {
		s.every(period, turns, func(t time.Duration, _ int) {
			s.deletePod(t, 2*second, "operator", "web-0")
			s.addCall(t+2100*ms, "operator create pods web-0", `{%s,"spec":{"image":"a"}}`, ownedByWidget).admission = pullSecrets
			s.startPod(t+2100*ms, "web-0")
		})
	}
}

func wipedDefault(period, delay time.Duration, turns int) func(*script) {
	return func(s *script) {
		s.every(period, turns, func(t time.Duration, _ int) {
			s.addCall(t, "registry update widgets.example.com guest", `{"spec":{"state":"Managed"}}`)
			s.addCall(t+delay, "operator update widgets.example.com guest", `{"spec":{"state":null}}`)
		})
	}
}

// loops holds the test cases that must be reported as loops. says is text that the report must contain at every audit level. bodiesSay is
// text that it must also contain if the log has request and response bodies.
var loops = map[string]struct {
	write           func(*script)
	says, bodiesSay []string
	needsBodies     bool
}{
	"a Pod that is restarted once it is ready": {
		write: restartedPod(30*second, 6), says: []string{"recreate loop on Pod shop/web-0 (5 times in 2m", "operator (manager)  delete", "about every 30s"},
		bodiesSay: []string{"Field  spec.imagePullSecrets\n", "ServiceAccount admission  + spec.imagePullSecrets: [{name: regcred}]", "leave spec.imagePullSecrets alone"},
	},
	"a Pod that is restarted at each resync": {write: restartedPod(10*hour, 7), says: []string{"recreate loop on Pod shop/web-0"}},
	"a Pod whose start takes its time": {
		write: func(s *script) {
			s.atRandomIntervals(5*second, 10*second, 12, func(t time.Duration, _ int) {
				s.deletePod(t, second, "operator", "web-0")
				s.addCall(t+1100*ms, "operator create pods web-0", "")
				s.startPod(t+1100*ms, "web-0")
			})
		},
		says: []string{"recreate loop on Pod shop/web-0"},
	},
	"a Job that is replaced at once": {
		write: func(s *script) {
			s.every(100*ms, 100, func(t time.Duration, _ int) {
				s.addCall(t, "operator create jobs.batch build", `{"spec":{"image":"a"}}`).webhook = addsRequests
				s.addCall(t+50*ms, "operator delete jobs.batch build", "")
			})
		},
		says: []string{"recreate loop on Job shop/build (99 times", "webhook policy.example.com"}, bodiesSay: []string{"webhook policy.example.com  + spec.resources.cpu: 500m"},
	},
	"a Job that is made again when its time to live is up": {
		write: func(s *script) {
			s.every(5*minute, 8, func(t time.Duration, _ int) {
				s.addCall(t, "kube:ttl-after-finished-controller delete jobs.batch build", "")
				s.addCall(t+50*ms, "operator create jobs.batch build", "")
			})
		},
		says: []string{"recreate loop on Job shop/build", "do not create it again"},
	},
	"an object that is made on a timer, and pruned at once": {
		write: func(s *script) {
			s.every(5*minute, 12, func(t time.Duration, _ int) {
				s.addCall(t, "operator create services web", "")
				s.addCall(t+second, "argocd delete services web", "")
			})
		},
		says: []string{"recreate loop on Service shop/web", "argocd (manager) and this controller disagree"},
	},
	"a ReplicaSet's Pod that is evicted as soon as it runs": {
		write: func(s *script) {
			s.every(minute, 14, func(t time.Duration, _ int) {
				pod := "web-5d4f" + s.suffix()
				s.addCall(t, "kube:replicaset-controller create pods "+pod, "{%s}", ownedByWidget).generated = true
				s.startPod(t, pod)
				s.addCall(t+58500*ms, "descheduler create pods/eviction "+pod, "")
				s.addCall(t+61*second, "system:node:a delete pods "+pod, "")
			})
		},
		says: []string{"recreate loop on Pod shop/web-5d4f-*", "descheduler"},
	},
	"Pods with generated names that are replaced at once": {
		write: func(s *script) {
			s.every(200*ms, 30, func(t time.Duration, _ int) {
				pod := "web" + s.suffix()
				c := s.addCall(t, "operator create pods "+pod, "{%s}", ownedByWidget)
				c.generated, c.admission = true, pullSecrets
				s.addCall(t+100*ms, "operator delete pods "+pod, "")
			})
		},
		needsBodies: true, bodiesSay: []string{"recreate loop on Pod shop/web-*", "spec.imagePullSecrets"},
	},
	"Pods with generated names that never get to start": {
		write: func(s *script) {
			s.every(second, 620, func(t time.Duration, _ int) {
				pod := "web" + s.suffix()
				s.addCall(t, "operator create pods "+pod, "{%s}", ownedByWidget).generated = true
				s.addCall(t+500*ms, "operator delete pods "+pod, "")
			})
		},
		says: []string{"recreate loop on Pod shop/web-*"},
	},
	"a fight": {
		write: wipedDefault(20*ms, 10*ms, 200), says: []string{"fight over", "shop/guest", "operator (manager)", "registry (manager)"},
		bodiesSay: []string{"fight over Widget shop/guest (199 times", "- spec.state: Managed", "leave spec.state to registry (manager)"},
	},
	"a fight with a rival on a timer": {write: wipedDefault(10*minute, 30*ms, 9), says: []string{"fight over", "about every 9m59s"}, bodiesSay: []string{"Field  spec.state"}},
	"a fight between two timers":      {write: wipedDefault(minute, 25*second, 12), needsBodies: true, bodiesSay: []string{"fight over Widget"}},
	"a fight in which both sides are behind": {
		write: func(s *script) {
			s.atRandomIntervals(2*second, second, 80, func(t time.Duration, i int) {
				s.addCall(t, []string{"registry", "operator"}[i%2]+" update widgets.example.com guest", `{"spec":{"state":%d}}`, i%2)
			})
		},
		says: []string{"fight over"},
	},
	"a fight with the autoscaler": {
		write: func(s *script) {
			s.every(10*minute, 10, func(t time.Duration, _ int) {
				s.addCall(t, "flux patch deployments.apps web", `{"spec":{"replicas":2}}`)
				s.addCall(t+s.jitter(15*second), "kube:horizontal-pod-autoscaler update deployments.apps/scale web", `{"spec":{"replicas":5}}`)
			})
		},
		says: []string{"fight over Deployment shop/web", "horizontal-pod-autoscaler"}, bodiesSay: []string{"spec.replicas: 5 -> 2"},
	},
	"ReplicaSets that never match their Deployment": {
		write: func(s *script) {
			s.addCall(0, "kube:deployment-controller update deployments.apps/status web", `{"spec":{"resources":{"cpu":"500m"}}}`)
			s.addCall(ms, "operator update deployments.apps web", `{"spec":{"resources":null}}`)
			s.every(100*ms, 40, func(t time.Duration, i int) {
				name := "web" + s.suffix()
				s.addCall(t, "kube:deployment-controller create replicasets.apps "+name, `{"spec":{"hash":%q,"replicas":%d}}`, name[4:], i%2).webhook = addsRequests
				s.addCall(t+30*ms, "kube:deployment-controller create replicasets.apps "+name, "").errorCode = 409
			})
		},
		says: []string{"growth of ReplicaSet shop/web-* (40 times", "Start  operator (manager)", "webhook policy.example.com"}, bodiesSay: []string{"that update drops spec.resources.cpu"},
	},
	"a leak": {
		write: func(s *script) {
			s.every(3*second, 300, func(t time.Duration, _ int) {
				s.addCall(t, "operator create configmaps web"+s.suffix(), "").generated = true
			})
		},
		says: []string{"growth of ConfigMap shop/"},
	},
	"a list that gains the same item": {
		write: func(s *script) {
			s.every(hour, 12, func(t time.Duration, i int) {
				s.addCall(t, "operator update deployments.apps web", `{"spec":{"args":["a"%s]}}`, strings.Repeat(`,"--debug"`, i+1))
			})
		},
		needsBodies: true, bodiesSay: []string{"growth of Deployment shop/web", "Field  spec.args"},
	},
	"a status that wakes its own writer": {
		write: func(s *script) {
			s.every(50*ms, 350, func(t time.Duration, _ int) {
				s.addCall(t, "operator update widgets.example.com/status web", `{"status":{"checked":"at %v"}}`, t)
			})
		},
		says: []string{"churn on", "shop/web (350 times", "about every 50ms"}, bodiesSay: []string{"Field  status.checked"},
	},
	"a list in the order of a Go map": {
		write: func(s *script) {
			s.every(5*minute, 12, func(t time.Duration, i int) {
				s.addCall(t, "operator update deployments.apps web", `{"spec":{"env":[{"name":"v%d"},{"name":"v%d"}]}}`, i%2, 1-i%2)
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Deployment shop/web", "only the order of spec.env"},
	},
	"a text that is joined in the order of a Go map": {
		write: func(s *script) {
			s.atRandomIntervals(second, 5*minute, 12, func(t time.Duration, i int) {
				s.addCall(t, "operator update configmaps web", `{"data":{"peers":%q}}`, []string{"a=1,b=2,c=3", "b=2,c=3,a=1", "c=3,a=1,b=2"}[i%3])
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on ConfigMap shop/web", "only the order of data.peers"},
	},
	"an annotation that flips at each resync": {
		write: func(s *script) {
			s.cronJob(minute, 60, func(time.Duration, int) {})
			s.every(5*minute, 12, func(t time.Duration, i int) {
				s.addCall(t, "operator update services web", `{"metadata":{"annotations":{"mode":%s}}}`, []string{`"on"`, "null"}[i%2])
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Service shop/web (11 times", "Field  metadata.annotations.mode", "keep coming back"},
	},
	"a field that each resync picks by chance": {
		write: func(s *script) {
			s.every(3*minute, 60, func(t time.Duration, _ int) {
				s.addCall(t, "operator update widgets.example.com web", `{"spec":{"zone":%q}}`, []string{"east", "west", "north"}[s.random.IntN(3)])
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Widget shop/web", "Field  spec.zone"},
	},
	"a Pod template that is stamped at each resync": {
		write: func(s *script) {
			s.every(5*minute, 12, func(t time.Duration, _ int) {
				s.addCall(t, "operator update deployments.apps web", `{"spec":{"template":{"syncedAt":"at %v"}}}`, t)
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Deployment shop/web", "Field  spec.template.syncedAt"},
	},
	"a hot loop that a rate limit spreads over its objects": {
		write: func(s *script) {
			s.rateLimited(200*ms, 15, 60, func(t time.Duration, name string, _ int) {
				s.addCall(t, "operator update widgets.example.com/status "+name, `{"status":{"checked":"at %v"}}`, t)
			})
		},
		says: []string{"churn on", "and 14 others", "5 times a second"}, bodiesSay: []string{"Field  status.checked"},
	},
	"a status that flips, spread over many objects": {
		write: func(s *script) {
			s.rateLimited(200*ms, 50, 15, func(t time.Duration, name string, round int) {
				s.addCall(t, "operator update widgets.example.com/status "+name, `{"status":{"ready":%v,"checked":"at %v"}}`, round%2 == 0, t)
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Widget", "and 49 others", "status.ready"},
	},
	"a condition whose transition is stamped, spread over many objects": {
		write: func(s *script) {
			s.rateLimited(200*ms, 33, 28, func(t time.Duration, name string, _ int) {
				s.addCall(t, "operator update widgets.example.com/status "+name, `{"status":{"conditions":[{"type":"Ready","lastTransitionTime":"at %v"}]}}`, t)
			})
		},
		needsBodies: true, bodiesSay: []string{"and 32 others", "move lastTransitionTime only when"},
	},
	"an annotation that is stamped, spread over many objects": {
		write: func(s *script) {
			s.rateLimited(200*ms, 33, 28, func(t time.Duration, name string, _ int) {
				s.addCall(t, "operator update services "+name, timestampPatch, "synced", t)
			})
		},
		needsBodies: true, bodiesSay: []string{"churn on Service", "and 32 others", "Field  metadata.annotations.synced"},
	},
	"updates that a webhook undoes": {
		write: func(s *script) {
			s.every(minute, 13, func(t time.Duration, _ int) {
				s.addCall(t, "operator update deployments.apps web", `{"spec":{"resources":null}}`).webhook = addsRequests
			})
		},
		says: []string{"futile writes to Deployment shop/web", "webhook policy.example.com"}, bodiesSay: []string{"webhook policy.example.com puts spec.resources.cpu back"},
	},
	"patches that a webhook undoes": {
		write: func(s *script) {
			s.addCall(0, "kube:deployment-controller update deployments.apps/status web", `{"spec":{"resources":{"cpu":"500m"}}}`)
			s.every(minute, 12, func(t time.Duration, _ int) {
				s.addCall(t, "operator patch deployments.apps web", `{"spec":{"resources":null}}`).webhook = addsRequests
			})
		},
		says: []string{"futile writes to Deployment shop/web"}, bodiesSay: []string{"Field  spec.resources.cpu"},
	},
	"a write that is refused for good": {
		write: func(s *script) {
			s.every(minute, 12, func(t time.Duration, _ int) {
				s.addCall(t, "operator update statefulsets.apps web", "").errorCode = 422
			})
		},
		says: []string{"stuck on StatefulSet shop/web (12 times"},
	},
}

func expectFindings(t *testing.T, result *reports.Result, findings int, says ...string) {
	t.Helper()
	if len(result.Findings) != findings {
		t.Fatalf("there are %d findings, want %d:\n%s", len(result.Findings), findings, result)
	}
	for _, words := range says {
		if !strings.Contains(result.String(), words) {
			t.Errorf("it does not say %q:\n%s", words, result)
		}
	}
}

func TestLoopsAreFound(t *testing.T) {
	for name, loop := range loops {
		s := newScript()
		loop.write(s)
		t.Run(name+" with bodies", func(t *testing.T) {
			expectFindings(t, judgeLogs(t, window.Config{}, s.log(requestResponse)), 1, append(loop.bodiesSay, loop.says...)...)
		})
		for _, l := range []auditLevel{metadata, request} {
			if !loop.needsBodies {
				t.Run(fmt.Sprint(name, " at level ", l), func(t *testing.T) { expectFindings(t, judgeLogs(t, window.Config{}, s.log(l)), 1, loop.says...) })
			}
		}
	}
}
