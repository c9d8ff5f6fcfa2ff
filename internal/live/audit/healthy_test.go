package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	ownedByWidget  = `"metadata":{"ownerReferences":[{"kind":"Widget","name":"web","controller":true}]}`
	timestampPatch = `{"metadata":{"annotations":{%q:"at %v"}}}`
)

// healthyActivity holds activity that repeats in a healthy cluster, and must not be reported as a loop.
var healthyActivity = map[string]func(*script){
	"an election whose leader keeps changing": func(s *script) {
		s.every(200*ms, 400, func(t time.Duration, i int) {
			s.addCall(t, fmt.Sprintf("replica-%d update leases.coordination.k8s.io lock", i%2), `{"spec":{"holderIdentity":"%d","renewTime":"%v"}}`, i%2, t)
		})
	},
	"a status ConfigMap": func(s *script) {
		s.every(10*second, 100, func(t time.Duration, _ int) {
			s.addCall(t, "autoscaler update configmaps status", `{"data":{"status":"at %v"}}`, t)
		})
	},
	"a heartbeat of one a second": func(s *script) {
		s.every(second, 800, func(t time.Duration, _ int) {
			s.addCall(t, "agent patch widgets.example.com/status beat", `{"status":{"seen":"at %v"}}`, t)
		})
	},
	"agents that each stamp one Node": func(s *script) {
		s.every(minute, 40, func(t time.Duration, _ int) {
			s.addCall(t, "storage patch nodes a", timestampPatch, "storage", t)
			s.addCall(t+7*second, "network patch nodes a", timestampPatch, "network", t)
			s.addCall(t, "system:node:a patch nodes/status a", `{"status":{"heartbeat":"%v"}}`, t)
			s.addCall(t+50*ms, "detector patch nodes/status a", `{"status":{"problems":"%v"}}`, t)
		})
	},
	"two heartbeats that happen to take turns": func(s *script) {
		s.every(10*second, 80, func(t time.Duration, _ int) {
			s.addCall(t, "east patch configmaps peers", timestampPatch, "east", t)
			s.addCall(t+4*second, "west patch configmaps peers", timestampPatch, "west", t)
		})
	},
	"many agents of one account that report to one object": func(s *script) {
		s.every(100*ms, 400, func(t time.Duration, i int) {
			s.addCall(t, "agent patch widgets.example.com/status fleet", `{"status":{"n%d":"at %v"}}`, i%20, t).source = fmt.Sprint("10.0.1.", i%20)
		})
	},
	"KEDA and its autoscaler": func(s *script) {
		s.every(10*minute, 30, func(t time.Duration, _ int) {
			s.addCall(t, "keda update deployments.apps/scale web", `{"spec":{"replicas":1}}`)
			s.addCall(t+5*second, "kube:horizontal-pod-autoscaler update deployments.apps/scale web", `{"spec":{"replicas":3}}`)
			s.addCall(t+5*minute, "keda update deployments.apps/scale web", `{"spec":{"replicas":0}}`)
		})
	},
	"scaling up by day and down by night": func(s *script) {
		s.every(24*hour, 30, func(t time.Duration, _ int) {
			s.addCall(t, "morning patch deployments.apps web", `{"spec":{"replicas":5}}`)
			s.addCall(t+10*hour, "evening patch deployments.apps web", `{"spec":{"replicas":1}}`)
		})
	},
	"a CronJob": func(s *script) {
		s.every(minute, 40, func(t time.Duration, i int) {
			job, pod := fmt.Sprint("report-2900", 100+i), fmt.Sprint("report-2900", 100+i, s.suffix())
			s.addCall(t, "kube:cronjob-controller create jobs.batch "+job, `{"metadata":{"ownerReferences":[{"kind":"CronJob","name":"report"}]}}`)
			s.addCall(t+10*ms, "kube:job-controller create pods "+pod, "").generated = true
			s.startPod(t+10*ms, pod)
			s.addCall(t+minute-ms, "kube:cronjob-controller delete jobs.batch "+job, "")
			s.addCall(t+minute, "kube:generic-garbage-collector delete pods "+pod, "")
		})
	},
	"a hook Job that is run again at each sync": func(s *script) {
		s.every(3*minute, 30, func(t time.Duration, _ int) {
			pod := "migrate" + s.suffix()
			s.addCall(t, "argocd delete jobs.batch migrate", "")
			s.addCall(t+100*ms, "argocd create jobs.batch migrate", `{"spec":{"image":"a"}}`)
			s.addCall(t+120*ms, "kube:job-controller create pods "+pod, "").generated = true
			s.startPod(t+120*ms, pod)
			s.addCall(t+20*second, "kube:job-controller patch pods "+pod, `{"metadata":{"finalizers":null}}`)
			s.addCall(t+20*second, "kube:job-controller update jobs.batch/status migrate", `{"status":{"completionTime":"%v"}}`, t)
		})
	},
	"Argo CD, which is asked to refresh at each push": func(s *script) {
		s.atRandomIntervals(5*second, 2*minute, 60, func(t time.Duration, _ int) {
			s.addCall(t, "argocd-server patch applications.argoproj.io web", `{"metadata":{"annotations":{"refresh":"normal"}}}`)
			s.addCall(t+200*ms, "argocd patch applications.argoproj.io web", `{"metadata":{"annotations":{"refresh":null}},"status":{"reconciledAt":"%v"}}`, t)
		})
	},
	"Flux, which marks each pass in a condition and applies what is there": func(s *script) {
		s.every(minute, 40, func(t time.Duration, _ int) {
			s.addCall(t, "flux patch widgets.example.com/status apps", `{"status":{"reconciling":true}}`)
			s.addCall(t+50*ms, "flux update configmaps settings", "")
			s.addCall(t+100*ms, "flux patch widgets.example.com/status apps", `{"status":{"reconciling":null}}`)
		})
	},
	"a credential that is deleted and made anew": func(s *script) {
		s.every(hour, 30, func(t time.Duration, i int) {
			s.addCall(t, "refresher delete secrets registry", "")
			s.addCall(t+300*ms, "refresher create secrets registry", `{"data":{"token":"dG9rZW4%d"}}`, i)
		})
	},
	"certificates that are renewed": func(s *script) {
		s.every(40*minute, 30, func(t time.Duration, i int) {
			key := "tls" + s.suffix()
			s.addCall(t, "cert-manager create secrets "+key, `{"metadata":{"ownerReferences":[{"kind":"Certificate","name":"tls"}]},"data":{"key":"a2V5%d"}}`, i).generated = true
			s.addCall(t+second, "cert-manager patch secrets tls", `{"data":{"crt":"Y3J0%d"}}`, i)
			s.addCall(t+2*second, "cert-manager delete secrets "+key, "")
		})
	},
	"a probe that makes an object and removes it": func(s *script) {
		s.every(30*second, 40, func(t time.Duration, _ int) {
			s.addCall(t, "prober create configmaps probe", "")
			s.addCall(t+50*ms, "prober delete configmaps probe", "")
		})
	},
	"a Pod that crashes again and again": func(s *script) {
		s.every(20*second, 80, func(t time.Duration, i int) {
			s.addCall(t, "system:node:a patch pods/status web-0", `{"status":{"ready":%v,"restartCount":%d}}`, i%2 == 0, i/2)
			s.addCall(t+10*ms, "kube:endpoint-controller update endpoints web", `{"subsets":{"ready":%v}}`, i%2 == 0)
			s.addCall(t+20*ms, "operator update widgets.example.com/status web", `{"status":{"ready":%v}}`, i%2 == 0)
			s.addCall(t+30*ms, "system:node:a patch events web-0.1", `{"count":%d}`, i)
		})
	},
	"a runner that makes a Pod for each job, back to back": func(s *script) {
		s.every(3*second, 60, func(t time.Duration, i int) {
			pod := "runner" + s.suffix()
			s.addCall(t, "runner create pods "+pod, `{%s,"spec":{"job":%d}}`, ownedByWidget, i).generated = true
			s.startPod(t, pod)
			s.deletePod(t+2*second, 500*ms, "runner", pod)
		})
	},
	"a runner that uses one name for Pods that finish": func(s *script) {
		s.every(5*second, 40, func(t time.Duration, _ int) {
			s.addCall(t, "runner create pods runner-0", "")
			s.startPod(t, "runner-0")
			s.addCall(t+4*second, "system:node:a patch pods/status runner-0", `{"status":{"phase":"Succeeded"}}`)
			s.addCall(t+4500*ms, "runner delete pods runner-0", "")
		})
	},
	"an agent that is replaced after each job": func(s *script) {
		s.atRandomIntervals(20*second, 5*minute, 200, func(t time.Duration, _ int) {
			s.deletePod(t, second, "runner", "agent-0")
			s.addCall(t+1100*ms, "runner create pods agent-0", "")
			s.startPod(t+1100*ms, "agent-0")
		})
	},
	"rollouts of a StatefulSet, with a network endpoint for its Pod": func(s *script) {
		s.every(minute, 40, func(t time.Duration, i int) {
			s.addCall(t, "pipeline patch statefulsets.apps db", `{"spec":{"template":{"image":"db:%d"}}}`, i)
			s.deletePod(t+20*ms, 5*second, "kube:statefulset-controller", "db-0")
			s.addCall(t+5*second, "cilium delete ciliumendpoints.cilium.io db-0", "")
			s.addCall(t+5100*ms, "kube:statefulset-controller create pods db-0", `{"spec":{"image":"db:%d"}}`, i)
			s.startPod(t+5100*ms, "db-0")
			s.addCall(t+5500*ms, "cilium create ciliumendpoints.cilium.io db-0", "")
		})
	},
	"an operator that replaces its Pod at each edit of its resource": func(s *script) {
		s.every(2*second, 40, func(t time.Duration, i int) {
			s.addCall(t, "pipeline patch widgets.example.com web", `{"spec":{"restart":%d}}`, i)
			s.addCall(t+20*ms, "operator delete pods web-0", "")
			s.addCall(t+40*ms, "operator create pods web-0", "{%s}", ownedByWidget)
		})
	},
	"rollouts of a Deployment, each with a create from a stale cache": func(s *script) {
		s.every(2*second, 40, func(t time.Duration, i int) {
			name := "web" + s.suffix()
			s.addCall(t, "pipeline patch deployments.apps web", `{"spec":{"template":{"image":"web:%d"}}}`, i)
			s.addCall(t+20*ms, "kube:deployment-controller create replicasets.apps "+name, `{"spec":{"image":"web:%d"}}`, i)
			s.addCall(t+30*ms, "kube:deployment-controller create replicasets.apps "+name, "").errorCode = 409
		})
	},
	"an operator that counts a large rollout": func(s *script) {
		s.every(50*ms, 1300, func(t time.Duration, i int) {
			s.addCall(t, fmt.Sprint("system:node:a patch pods/status web-", i), `{"status":{"phase":"Running"}}`)
			s.addCall(t+10*ms, "operator update widgets.example.com/status web", `{"status":{"ready":%d}}`, i)
		})
	},
	"a fan-out of like Pods": func(s *script) {
		s.every(50*ms, 500, func(t time.Duration, _ int) {
			s.addCall(t, "operator create pods web"+s.suffix(), "{%s}", ownedByWidget).generated = true
		})
	},
	"requests to an aggregated API that stores nothing": func(s *script) {
		s.every(2*second, 400, func(t time.Duration, i int) {
			s.addCall(t, "console create logins.example.com login"+s.suffix(), `{"spec":{"nonce":%d}}`, i).generated = true
		})
	},
	"a Pod that waits for quota, and a write that is refused for a while": func(s *script) {
		s.every(minute, 20, func(t time.Duration, i int) {
			c := s.addCall(t, "operator create pods big", "")
			c.errorCode, c.admission = 403, `{"why":"exceeded quota"}`
			if c = s.addCall(t, "operator update configmaps late", `{"data":{"a":"b"}}`); i < 15 {
				c.errorCode = 403
			}
		})
	},
	"releases that switch between blue and green": func(s *script) {
		s.atRandomIntervals(minute, 10*minute, 60, func(t time.Duration, i int) {
			s.addCall(t, "rollouts update services web", `{"spec":{"selector":{"color":%q}}}`, []string{"blue", "green"}[i%2])
			s.addCall(t, "pipeline update deployments.apps web", `{"spec":{"template":{"image":"web:%d"}}}`, i%2)
		})
	},
	"a scaler on a schedule": func(s *script) {
		s.every(5*minute, 30, func(t time.Duration, i int) {
			s.addCall(t, "scaler update deployments.apps web", `{"spec":{"replicas":%d}}`, 2+i%2)
			s.addCall(t, "scaler update horizontalpodautoscalers.autoscaling web", `{"spec":{"minReplicas":%d}}`, 2+i%2)
		})
	},
	"a window for work of half of each hour": func(s *script) {
		s.every(30*minute, 30, func(t time.Duration, i int) {
			s.addCall(t, "planner update widgets.example.com web", `{"spec":{"paused":%v}}`, i%2 == 0)
		})
	},
	"a lock that is held for a part of each pass": func(s *script) {
		s.every(5*minute, 30, func(t time.Duration, _ int) {
			s.addCall(t, "backup update widgets.example.com web", `{"spec":{"lockedBy":"backup"}}`)
			s.addCall(t+minute, "backup update widgets.example.com web", `{"spec":{"lockedBy":null}}`)
		})
	},
	"keys that rotate through two slots": func(s *script) {
		s.every(10*minute, 30, func(t time.Duration, i int) {
			s.addCall(t, "signer update configmaps keys", `{"data":{"active":"slot-%d","slot-%[1]d":"key %d"}}`, i%2, i)
		})
	},
	"a worker that publishes its state at each poll": func(s *script) {
		s.every(30*second, 300, func(t time.Duration, _ int) {
			s.addCall(t, "worker update configmaps state", `{"data":{"state":%q}}`, []string{"busy", "idle", "idle"}[s.random.IntN(3)])
		})
	},
	"cluster-autoscaler, which marks a Node while it is idle": func(s *script) {
		s.every(4*minute, 30, func(t time.Duration, i int) {
			s.addCall(t, "autoscaler update nodes a", `{"spec":{"taints":[{"key":"DeletionCandidate","value":"%d"}]}}`, 1772359200+240*i)
			s.addCall(t+2*minute, "autoscaler update nodes a", `{"spec":{"taints":null}}`)
		})
	},
	"Longhorn, which serves a volume to each run of a CronJob": func(s *script) {
		s.cronJob(2*minute, 30, func(t time.Duration, _ int) {
			s.addCall(t, "longhorn update volumes.longhorn.io pvc", `{"spec":{"nodeID":"a"}}`)
			s.addCall(t, "longhorn create pods share-manager-pvc", `{"spec":{"image":"a"}}`)
			s.startPod(t, "share-manager-pvc")
			s.addCall(t+minute, "longhorn update volumes.longhorn.io pvc", `{"spec":{"nodeID":""}}`)
			s.deletePod(t+minute, second, "longhorn", "share-manager-pvc")
		})
	},
	"Velero, which backs up on a new schedule": func(s *script) {
		s.every(5*minute, 280, func(t time.Duration, _ int) {
			name := "web-" + epoch.Add(t).Format("20060102150405")
			s.addCall(t, "velero create backups.velero.io "+name, `{%s,"spec":{"ttl":"720h"}}`, ownedByWidget)
			s.addCall(t+20*second, "velero patch backups.velero.io "+name, `{"status":{"phase":"Completed"}}`)
		})
	},
	"scripts on a schedule": func(s *script) {
		s.every(10*minute, 20, func(t time.Duration, _ int) {
			s.addCall(t, "cron@kubectl delete secrets registry", "")
			s.addCall(t+300*ms, "cron@kubectl create secrets registry", "")
			s.addCall(t, "cron@kubectl update deployments.apps leaky", `{"spec":{"template":{"restartedAt":"%v"}}}`, t)
			s.deletePod(t, second, "cron@kubectl", "db-0")
			s.addCall(t+1100*ms, "kube:statefulset-controller create pods db-0", "")
			s.addCall(t, "ci@Helm create services preview", "")
			s.addCall(t+9*minute, "ci@Helm delete services preview", "")
		})
	},
	"tests that each begin with a fresh namespace of one name": func(s *script) {
		s.every(5*minute, 20, func(t time.Duration, _ int) {
			s.addCall(t, "e2e delete namespaces "+s.namespace, "").namespace = ""
			s.addCall(t+5*second, "kube:namespace-controller deletecollection services -", "").name = ""
			s.addCall(t+6*second, "e2e create namespaces "+s.namespace, "").namespace = ""
			s.addCall(t+20*second, "e2e create services web", "")
		})
	},
	"a restart at each rotation of a Secret": func(s *script) {
		s.every(10*minute, 20, func(t time.Duration, i int) {
			s.addCall(t, "vault update secrets db", `{"data":{"token":"dG9rZW4%d"}}`, i)
			s.addCall(t+100*ms, "reloader update deployments.apps web", `{"spec":{"template":{"hash":"sha-%d"}}}`, i)
		})
	},
	"two agents that stamp every Node with one period": func(s *script) {
		for node := range 20 {
			phase := time.Duration(node)*3*second + 500*ms
			s.every(minute, 12, func(t time.Duration, _ int) {
				s.addCall(t, fmt.Sprint("storage patch nodes n", node), timestampPatch, "storage", t)
				s.addCall(t+phase, fmt.Sprint("network patch nodes n", node), timestampPatch, "network", t)
			})
		}
	},
	"heartbeats of many objects, each on its own timer": func(s *script) {
		for i := range 30 {
			phase := s.jitter(3 * second)
			s.every(3*second, 55, func(t time.Duration, _ int) {
				s.addCall(t+phase, fmt.Sprint("agent update widgets.example.com/status w", i), `{"status":{"seen":"at %v"}}`, t)
			})
		}
	},
	"heartbeats that are staggered": func(s *script) {
		s.rateLimited(250*ms, 12, 55, func(t time.Duration, name string, _ int) {
			s.addCall(t, "agent update widgets.example.com/status "+name, `{"status":{"seen":"at %v"}}`, t)
		})
	},
	"heartbeats that a rate limit delays, and then lets rest": func(s *script) {
		s.rateLimited(200*ms, 20, 55, func(t time.Duration, name string, round int) {
			s.addCall(t+time.Duration(round)*second, "agent update widgets.example.com/status "+name, `{"status":{"seen":"at %v"}}`, t)
		})
	},
	"more heartbeats than a rate limit has room for": func(s *script) {
		s.rateLimited(200*ms, 33, 55, func(t time.Duration, name string, _ int) {
			s.addCall(t, "agent update widgets.example.com/status "+name, `{"status":{"seen":"at %v"}}`, t)
		})
	},
	"a long rollout that a rate limit paces": func(s *script) {
		s.rateLimited(200*ms, 31, 30, func(t time.Duration, name string, round int) {
			s.addCall(t, "operator update widgets.example.com/status "+name, `{"status":{"updated":%d,"at":"at %v"}}`, round, t)
		})
	},
}

func TestHealthyActivityIsNoFinding(t *testing.T) {
	for name, write := range healthyActivity {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			write(s)
			for _, l := range []auditLevel{metadata, request, requestResponse} {
				if result := judgeLogs(t, window.Config{}, s.log(l)); result.Verdict != reports.Converged {
					t.Errorf("at level %s:\n%s", l, result)
				}
			}
		})
	}
}
