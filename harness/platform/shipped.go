package platform

// Each platform below is defined by a YAML file in the folder "shipped".

// EKS simulates two parts of Amazon EKS. The pod identity webhook gives new Pods
// a token volume and AWS variables. The AWS Load Balancer Controller gives new
// LoadBalancer Services a class and a finalizer.
//
// With [OptIn], a Pod is changed only if its ServiceAccount is annotated with
// eks.amazonaws.com/role-arn, and an Ingress only if its class is alb.
func EKS(settings ...Setting) Behavior { return newBehavior(shippedParts("eks", settings...)) }

// AKS simulates two parts of Azure Kubernetes Service. The admissions enforcer
// adds terms to the namespaceSelector of every webhook after it is written. The
// workload identity webhook gives new Pods a token volume and Azure variables.
//
// With [OptIn], a Pod is changed only if it is labelled azure.workload.identity/use=true.
func AKS(settings ...Setting) Behavior { return newBehavior(shippedParts("aks", settings...)) }

// GKE is a standard GKE cluster, which annotates Services with their network
// endpoint groups. [Autopilot] includes it.
func GKE() Behavior { return newBehavior(shippedParts("gke")) }

// LimitRange puts a LimitRange in every user namespace, so that containers get
// default requests (100m, 128Mi) and limits. The limits (64 CPUs, 256Gi) are
// high because a Pod that requests more than them is refused. For figures of
// your own, put a LimitRange among the scenario's objects instead.
func LimitRange() Behavior { return newBehavior(shippedParts("limit-range")) }

// MetalLB takes the place of the cloud's load balancer, and keeps an annotation
// on each Service to which it has given an address.
func MetalLB() Behavior { return newBehavior(shippedParts("metallb")) }

// Calico annotates each Pod with its address.
func Calico() Behavior { return newBehavior(shippedParts("calico")) }

// Linkerd injects its init container and proxy into new Pods. With
// [NoNativeSidecar], the proxy is the first of the Pod's containers. With
// [OptIn], the Pod or its namespace must be annotated linkerd.io/inject=enabled.
func Linkerd(settings ...Setting) Behavior { return newBehavior(shippedParts("linkerd", settings...)) }

// Vault injects the Vault agent into new Pods, and mounts its secrets in their
// containers. With [OptIn], a Pod must be annotated vault.hashicorp.com/agent-inject=true.
func Vault(settings ...Setting) Behavior { return newBehavior(shippedParts("vault", settings...)) }

// Kyverno simulates Kyverno with five of its sample policies. They fill in the
// resource requests, security context and DNS options of Pods and workloads, and add a label.
func Kyverno() Behavior { return newBehavior(shippedParts("kyverno")) }
