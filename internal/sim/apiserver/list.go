package apiserver

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// listQuery holds the parsed options of a list, a watch or a deletecollection.
type listQuery struct {
	internalversion.ListOptions
	selector selector
	// revision is the resourceVersion option as a number, or 0 if the option is unset.
	revision uint64
}

func (r *request) parseQuery(values url.Values) (*listQuery, error) {
	var sent metav1.ListOptions
	q := &listQuery{}
	err := metav1.Convert_url_Values_To_v1_ListOptions(&values, &sent, nil)
	if err == nil {
		err = internalversion.Convert_v1_ListOptions_To_internalversion_ListOptions(&sent, &q.ListOptions, nil)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if err := invalidOptions("ListOptions", listvalidation.ValidateListOptions(&q.ListOptions, true)); err != nil {
		return nil, err
	}
	if q.revision, err = parseRevision(q.ResourceVersion); err != nil {
		if !q.Watch {
			err = apierrors.NewBadRequest("invalid resource version: " + err.Error())
		}
		return nil, err
	}
	if q.LabelSelector == nil {
		q.LabelSelector = labels.Everything()
	}
	if q.FieldSelector == nil {
		q.FieldSelector = fields.Everything()
	}
	if r.name != "" {
		q.FieldSelector = fields.OneTermEqualSelector("metadata.name", r.name)
	}
	q.selector, err = newSelector(r.endpoint, q.LabelSelector, q.FieldSelector)
	return q, err
}

func parseRevision(text string) (uint64, error) {
	if text == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, field.Invalid(field.NewPath("resourceVersion"), text, err.Error())
	}
	return revision, nil
}

func resourceVersionTooLarge(asked, current uint64) error {
	err := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", asked, current), 1)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
	return err
}

// matchesQuery reports whether the query's label and field selectors match a stored object. It is false for a nil entry.
func (r *request) matchesQuery(q *listQuery, entry *store.Entry) (bool, error) {
	if entry == nil {
		return false, nil
	}
	if !q.selector.readsCustomFields {
		return q.selector.matches(entry.Object), nil
	}
	object, err := r.server.objectInVersion(r.ctx, r.endpoint, entry)
	return err == nil && q.selector.matches(object), err
}

// continueToken is the decoded form of a list's continue token: the revision being listed, and the first object of the next page.
type continueToken struct {
	Revision  uint64 `json:"rv"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"start"`
}

// listPage returns one page of a list. Every page shows the objects as they were when the first page was read.
func (r *request) listPage(q *listQuery) ([]*store.Entry, metav1.ListMeta, error) {
	entries, revision, err := r.entriesToList(q)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	listMeta := metav1.ListMeta{ResourceVersion: formatRevision(revision)}
	var page []*store.Entry
	for i, entry := range entries {
		// kube-apiserver serves resourceVersion=0 from its watch cache, which ignores the limit.
		if q.Limit > 0 && int64(len(page)) == q.Limit && q.ResourceVersion != "0" {
			token, err := json.Marshal(continueToken{revision, entry.Key.Namespace, entry.Key.Name})
			listMeta.Continue = base64.RawURLEncoding.EncodeToString(token)
			if q.LabelSelector.Empty() && q.FieldSelector.Empty() {
				listMeta.RemainingItemCount = new(int64(len(entries) - i))
			}
			return page, listMeta, err
		}
		selected, err := r.matchesQuery(q, entry)
		if err != nil {
			return nil, listMeta, err
		}
		if selected {
			page = append(page, entry)
		}
	}
	return page, listMeta, nil
}

func (r *request) entriesToList(q *listQuery) ([]*store.Entry, uint64, error) {
	if q.Continue != "" {
		return r.entriesAfterContinueToken(q)
	}
	entries, revision := r.server.store.Entries(r.endpoint.storedKind(), r.namespace)
	switch {
	case q.revision > revision:
		return nil, 0, resourceVersionTooLarge(q.revision, revision)
	case q.ResourceVersionMatch == metav1.ResourceVersionMatchExact, q.ResourceVersionMatch == "" && q.revision != 0 && q.Limit > 0:
		entries, ok := r.server.store.EntriesAt(r.endpoint.storedKind(), r.namespace, q.revision)
		if !ok {
			return nil, 0, apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
		}
		return entries, q.revision, nil
	}
	return entries, revision, nil
}

func (r *request) entriesAfterContinueToken(q *listQuery) ([]*store.Entry, uint64, error) {
	if q.revision != 0 {
		return nil, 0, apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	}
	var from continueToken
	token, err := base64.RawURLEncoding.DecodeString(q.Continue)
	if err == nil {
		err = json.Unmarshal(token, &from)
	}
	if err == nil && from.Revision == 0 {
		err = errors.New("it has no resource version")
	}
	if err != nil {
		return nil, 0, apierrors.NewBadRequest(fmt.Sprintf("invalid continue token: continue key is not valid: %v", err))
	}
	entries, ok := r.server.store.EntriesAt(r.endpoint.storedKind(), r.namespace, from.Revision)
	if !ok {
		return nil, 0, apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result. You can start a new list without the continue parameter.")
	}
	start, _ := slices.BinarySearchFunc(entries, trace.Key{Namespace: from.Namespace, Name: from.Name}, func(entry *store.Entry, key trace.Key) int {
		return store.ComparePaths(entry.Key, key)
	})
	return entries[start:], from.Revision, nil
}

func (r *request) renderList(f responseFormat, entries []*store.Entry, listMeta metav1.ListMeta) (_ encodedObject, err error) {
	if f.shape == asTable {
		objects := make([]client.Object, len(entries))
		for i, entry := range entries {
			if objects[i], err = r.server.objectInVersion(r.ctx, r.endpoint, entry); err != nil {
				return encodedObject{}, err
			}
		}
		return f.marshal(f.table(r.endpoint, objects, listMeta))
	}
	items := make([]encodedObject, len(entries))
	for i, entry := range entries {
		if items[i], err = r.server.renderEntry(r.ctx, f, r.endpoint, entry); err != nil {
			return encodedObject{}, err
		}
	}
	return f.encodeList(r.endpointInURL(), listMeta, items)
}
