package engine

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// assignAccounts tells the API server which ServiceAccount each candidate runs as. If the user named no account, one is inferred from the
// manifests. Should RBAC then deny the candidate a request, the report says which account was inferred and why.
func (p *Plan) assignAccounts(options *apiserver.Options, remark func(string)) {
	objects := make([]*unstructured.Unstructured, len(p.Objects))
	for i, object := range p.Objects {
		objects[i] = object.Unstructured
	}
	manifests, inferred := rbac.ReadManifests(objects), map[string]string{}
	options.Accounts = map[string]rbac.Account{}
	for _, first := range p.Candidates {
		account, why := rbac.Account{}, ""
		for i, program := range p.versionsOf(first) {
			if i == 0 || program.Account.Name != "" || program.Deployment.Name != "" {
				account, why = manifests.AccountOf(rbac.Candidate{Name: program.Name, Account: program.Account, Deployment: program.Deployment, IsOnlyCandidate: len(p.Candidates) == 1})
			}
			if _, assigned := options.Accounts[program.Name]; assigned {
				continue
			}
			options.Accounts[program.Name] = account
			if binding := manifests.BindingWithoutNamespace(account.Namespace, account.Name); binding != "" {
				remark(fmt.Sprintf("the permissions of %s were not checked, since RoleBinding %s has no namespace; give the manifests as they are installed", program.Name, binding))
			} else if why != "" {
				inferred[program.Name] = fmt.Sprintf("%s ran as ServiceAccount %s/%s, because %s; harness.WithServiceAccount names another", program.Name, account.Namespace, account.Name, why)
			}
		}
	}
	denied := options.Denied
	options.Denied = func(denial trace.Denial) {
		if note := inferred[denial.Actor.Name]; note != "" {
			remark(note)
		}
		denied(denial)
	}
}

// versionsOf returns a candidate, followed by the programs that restart and upgrade steps start in its place.
func (p *Plan) versionsOf(first candidate.Program) []candidate.Program {
	versions := []candidate.Program{first}
	for _, step := range p.Steps {
		if step.Restart == nil {
			continue
		}
		if next, ok := step.Restart(versions[len(versions)-1]); ok {
			versions = append(versions, next)
		}
	}
	return versions
}
