package apiserver

import (
	"net/http"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func (c *httpCall) serveVerb(verb string) (response, error) {
	switch verb {
	case "get":
		return c.serveGet()
	case "create":
		return c.serveCreate()
	case "update":
		return c.serveUpdate()
	case "patch":
		return c.sendOutcome(c.handlePatch())
	case "delete":
		return c.serveDelete()
	}
	q, err := c.parseQuery(c.params)
	switch {
	case err != nil:
		return response{}, err
	case verb == "watch":
		return c.serveWatch(q)
	}
	entries, listMeta, err := c.listPage(q)
	if err == nil && verb == "deletecollection" {
		err = c.deleteEach(entries)
	}
	if err != nil {
		return response{}, err
	}
	list, err := c.renderList(c.format, entries, listMeta)
	return c.format.respond(http.StatusOK, list, err)
}

// parseWriteOptions reads the query options of a create, an update or a patch,
// such as dryRun and fieldManager. For a patch it also reads the body.
func (c *httpCall) parseWriteOptions(verb string) (err error) {
	dryRun, manager := c.params["dryRun"], c.params.Get("fieldManager")
	c.dryRun, c.fieldValidation, c.manager = len(dryRun) > 0, c.params.Get("fieldValidation"), manager
	if manager == "" {
		agent, _, _ := strings.Cut(c.http.UserAgent(), "/")
		c.manager = managerName(agent)
	}
	switch verb {
	case "create":
		return invalidOptions("CreateOptions", metavalidation.ValidateCreateOptions(&metav1.CreateOptions{DryRun: dryRun, FieldManager: manager, FieldValidation: c.fieldValidation}))
	case "update":
		return invalidOptions("UpdateOptions", metavalidation.ValidateUpdateOptions(&metav1.UpdateOptions{DryRun: dryRun, FieldManager: manager, FieldValidation: c.fieldValidation}))
	case "patch":
		c.patchType, c.hasTextBody, c.force = types.PatchType(mediaTypeOf(c.http)), true, isTrue(c.params, "force")
		options := &metav1.PatchOptions{DryRun: dryRun, FieldManager: manager, FieldValidation: c.fieldValidation}
		if c.params.Has("force") {
			options.Force = &c.force
		}
		if c.patch, err = readBody(c.http); err == nil {
			err = c.endpointInURL().checkPatchType(c.patchType)
		}
		if err == nil {
			err = invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(options, c.patchType))
		}
		if err != nil {
			return c.recordRefusal(c.patchVerb(), err)
		}
	}
	return nil
}

// managerName turns any text, such as a User-Agent, into a valid field manager name.
func managerName(text string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, text)
	return strings.ToValidUTF8(name[:min(len(name), metavalidation.FieldManagerMaxLength)], "")
}

// recordRefusal adds to the trace a write that failed before defaulting and admission could run, such as
// one with an unreadable body. It returns the error for the client.
func (r *request) recordRefusal(verb trace.Verb, cause error) error {
	_, err := r.runWrite(verb, func(*write) error { return cause })
	return err
}

// storedEntry returns the stored object that the request names. If there is none, it returns NotFound. It also passes the key to
// Options.Missed, so that a report can name an object that the operator looked for in vain.
func (c *httpCall) storedEntry() (*store.Entry, error) {
	if entry := c.server.store.Entry(c.key()); entry != nil {
		return entry, nil
	}
	if c.server.options.Missed != nil {
		c.server.options.Missed(trace.OriginFrom(c.ctx), c.key())
	}
	return nil, c.notFound()
}

func (c *httpCall) serveGet() (response, error) {
	revision, err := parseRevision(c.params.Get("resourceVersion"))
	if err != nil {
		return response{}, err
	}
	if current := c.server.store.Revision(); revision > current {
		return response{}, resourceVersionTooLarge(revision, current)
	}
	entry, err := c.storedEntry()
	return c.sendOutcome(outcome{entry: entry}, err)
}

func (c *httpCall) serveCreate() (response, error) {
	asked := c.endpoint.newObject()
	strictErrors, err := c.decodeBody(c.http, asked)
	if err != nil {
		return response{}, c.recordRefusal(trace.Create, err)
	}
	return c.sendOutcome(c.create(asked, strictErrors))
}

func (c *httpCall) serveUpdate() (response, error) {
	body, err := readBody(c.http)
	if err != nil {
		return response{}, c.recordRefusal(trace.Update, err)
	}
	media := mediaTypeOf(c.http)
	return c.sendOutcome(c.runWrite(trace.Update, func(w *write) error {
		return w.runWithNoOpCache(media, body, func() error {
			asked := c.endpoint.newObject()
			strictErrors, err := c.decode(media, body, asked)
			if err != nil {
				return err
			}
			return w.runPut(asked, strictErrors)
		})
	}))
}

func (c *httpCall) sendOutcome(done outcome, err error) (response, error) {
	if err != nil {
		return response{}, err
	}
	code := http.StatusOK
	if done.created {
		code = http.StatusCreated
	}
	var object encodedObject
	if done.entry != nil {
		object, err = c.server.renderEntry(c.ctx, c.format, c.endpoint, done.entry)
	} else {
		object, err = c.format.render(c.endpoint, done.result)
	}
	return c.format.respond(code, object, err)
}

// deleteOptions reads the DeleteOptions from the request's body, or from the URL's query if the body is empty.
func (c *httpCall) deleteOptions() (*metav1.DeleteOptions, error) {
	options := &metav1.DeleteOptions{}
	body, err := readBody(c.http)
	switch {
	case err != nil:
		return nil, err
	case len(body) > 0:
		c.dryRun = false
		_, err = unmarshal(mediaTypeOf(c.http), body, options)
	default:
		err = metav1.Convert_url_Values_To_v1_DeleteOptions(&c.params, options, nil)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return options, nil
}

func (c *httpCall) serveDelete() (response, error) {
	options, err := c.deleteOptions()
	if err != nil {
		return response{}, c.recordRefusal(trace.Delete, err)
	}
	done, err := c.delete(options)
	if err != nil || !done.removed || c.endpoint.hasTrait(returnsDeleted) {
		answer, err := c.sendOutcome(done, err)
		if !done.removed && !ptr.Deref(options.OrphanDependents, true) { //nolint:staticcheck // Clients may still send it.
			answer.code = http.StatusAccepted
		}
		return answer, err
	}
	return c.format.send(http.StatusOK, &metav1.Status{TypeMeta: statusTypeMeta(), Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{
		Name: c.name, Group: c.endpointInURL().Kind.Group, Kind: c.endpoint.Plural, UID: done.result.GetUID(),
	}})
}

func (c *httpCall) deleteEach(entries []*store.Entry) error {
	options, err := c.deleteOptions()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		c.name = entry.Key.Name
		if _, err := c.delete(options); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (c *httpCall) serveWatch(q *listQuery) (response, error) {
	contentType := c.format.media
	switch contentType {
	case runtime.ContentTypeProtobuf:
		contentType += ";stream=watch"
	case runtime.ContentTypeYAML:
		return response{}, statusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "a watch cannot be sent as YAML")
	}
	body, err := c.watch(q, c.format, c.holder)
	if err != nil {
		return response{}, err
	}
	return response{code: http.StatusOK, contentType: contentType, stream: body}, nil
}
