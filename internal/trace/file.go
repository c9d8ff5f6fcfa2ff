package trace

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const (
	fileVersion = 1
	// maxLine limits the length of a line in a trace file. It must fit a write of the largest object, which is recorded with up to three
	// copies of the object, and two more for each stage that changed it, such as defaulting or an admission plugin.
	maxLine = 64 << 20
)

// line is one line of a trace file. The first line holds the version, and every other line one event.
type line struct {
	Version     int          `json:"kubesettleTrace,omitempty"`
	Write       *storedWrite `json:"write,omitempty"`
	Pass        *Pass        `json:"pass,omitempty"`
	Mark        *Mark        `json:"mark,omitempty"`
	Touch       *Touch       `json:"touch,omitempty"`
	Deadline    *Deadline    `json:"deadline,omitempty"`
	Miss        *Miss        `json:"miss,omitempty"`
	Denial      *Denial      `json:"denial,omitempty"`
	LoggedError *LoggedError `json:"loggedError,omitempty"`
	Unsupported *Unsupported `json:"unsupported,omitempty"`
	Unmet       *Unmet       `json:"unmet,omitempty"`
	Remark      *Remark      `json:"remark,omitempty"`
	Doubt       *Doubt       `json:"doubt,omitempty"`
}

// storedWrite is a Write as a trace file holds it. JSON cannot be decoded into the client.Object interface, so these
// fields shadow those of Write with unstructured ones.
type storedWrite struct {
	Write
	Before *unstructured.Unstructured `json:",omitempty"`
	Asked  *unstructured.Unstructured `json:",omitempty"`
	After  *unstructured.Unstructured `json:",omitempty"`
	Stages []storedStage              `json:",omitempty"`
}

type storedStage struct {
	Name          string
	Before, After *unstructured.Unstructured
}

func toStoredWrite(w *Write) *storedWrite {
	plain := func(object client.Object) *unstructured.Unstructured {
		if object == nil {
			return nil
		}
		return &unstructured.Unstructured{Object: fieldpath.Fields(object)}
	}
	stored := &storedWrite{Write: *w, Before: plain(w.Before), Asked: plain(w.Asked), After: plain(w.After)}
	for _, stage := range w.Stages {
		stored.Stages = append(stored.Stages, storedStage{stage.Name, plain(stage.Before), plain(stage.After)})
	}
	return stored
}

func (s *storedWrite) toWrite() *Write {
	object := func(u *unstructured.Unstructured) client.Object {
		if u == nil {
			return nil
		}
		return u
	}
	w := s.Write
	w.Before, w.Asked, w.After = object(s.Before), object(s.Asked), object(s.After)
	for _, stage := range s.Stages {
		w.Stages = append(w.Stages, Stage{stage.Name, object(stage.Before), object(stage.After)})
	}
	return &w
}

// Encoder writes a trace as JSON lines. Objects are written whole, Secrets too.
type Encoder struct {
	mu   sync.Mutex
	json *json.Encoder
	err  error
}

// NewEncoder begins a trace file.
func NewEncoder(w io.Writer) *Encoder {
	e := &Encoder{json: json.NewEncoder(w)}
	e.err = e.json.Encode(line{Version: fileVersion})
	return e
}

// Record writes one event as a line of JSON. The method value can be used as a [Sink].
func (e *Encoder) Record(event Event) {
	var l line
	switch event := event.(type) {
	case *Write:
		l.Write = toStoredWrite(event)
	case Pass:
		l.Pass = &event
	case Mark:
		l.Mark = &event
	case Touch:
		l.Touch = &event
	case Deadline:
		l.Deadline = &event
	case Miss:
		l.Miss = &event
	case Denial:
		l.Denial = &event
	case LoggedError:
		l.LoggedError = &event
	case Unsupported:
		l.Unsupported = &event
	case Unmet:
		l.Unmet = &event
	case Remark:
		l.Remark = &event
	case Doubt:
		l.Doubt = &event
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil {
		e.err = e.json.Encode(l)
	}
}

// Err returns the first error in writing.
func (e *Encoder) Err() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.err
}

// Replay hands the events of a trace file to a sink, in order.
func Replay(r io.Reader, sink Sink) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	number := 0
	for lines.Scan() {
		number++
		var l line
		err := json.Unmarshal(lines.Bytes(), &l)
		switch event := l.event(); {
		case err != nil:
			return fmt.Errorf("line %d: %w", number, err)
		case number == 1 && l.Version == 0:
			return errors.New(`not a trace: its first line has no "kubesettleTrace"`)
		case number == 1 && l.Version != fileVersion:
			return fmt.Errorf("the trace is of version %d, and this release reads version %d", l.Version, fileVersion)
		case number == 1:
		case event == nil:
			return fmt.Errorf("line %d holds no event", number)
		default:
			sink(event)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number+1, err)
	}
	if number == 0 {
		return errors.New("not a trace: it is empty")
	}
	return nil
}

func (l line) event() Event {
	if l.Write != nil {
		return l.Write.toWrite()
	}
	for _, event := range []Event{
		derefEvent(l.Pass), derefEvent(l.Mark), derefEvent(l.Touch), derefEvent(l.Deadline), derefEvent(l.Miss), derefEvent(l.Denial),
		derefEvent(l.LoggedError), derefEvent(l.Unsupported), derefEvent(l.Unmet), derefEvent(l.Remark), derefEvent(l.Doubt),
	} {
		if event != nil {
			return event
		}
	}
	return nil
}

func derefEvent[T Event](event *T) Event {
	if event == nil {
		return nil
	}
	return *event
}
