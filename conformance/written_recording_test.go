package conformance_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
)

const recordAgain = "record it with KUBESETTLE_CONFORMANCE=1 go test ./conformance -run LiveAPIServer/written -record"

// recording is the real server's answer to one step of a script: one line of a file in testdata/answers.
type recording struct {
	// Request is a fingerprint of the step's text, which shows if the step has changed since it was recorded.
	Request string `json:"request"`
	compare.Answer
}

func (s scriptStep) fingerprint() string {
	r := parseRequest(s.text)
	delete(r.options, "differs")
	return fmt.Sprintf("%s %08x", r.verb, crc32.ChecksumIEEE(fmt.Append(nil, r)))
}

func (s script) recordingFile() string {
	return filepath.Join("testdata", "answers", s.namespace()+".jsonl")
}

func (s script) record(t *testing.T, answers []compare.Answer) {
	t.Helper()
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	for i, answer := range answers {
		if err := encoder.Encode(recording{s.steps[i].fingerprint(), answer}); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(s.recordingFile(), content.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (s script) recorded(t *testing.T) []compare.Answer {
	t.Helper()
	content, err := os.ReadFile(s.recordingFile())
	if err != nil {
		t.Fatalf("%v: %s", err, recordAgain)
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	answers := make([]compare.Answer, len(s.steps))
	for i, step := range s.steps {
		var line recording
		if err := decoder.Decode(&line); err != nil || line.Request != step.fingerprint() {
			t.Fatalf("%s has no recorded answer: %s", step.location, recordAgain)
		}
		answers[i] = line.Answer
	}
	return answers
}
