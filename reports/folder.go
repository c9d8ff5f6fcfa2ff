package reports

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
	"github.com/kubesettle/kubesettle/internal/files/input"
)

// Save adds the result to a folder, as JSON. The file is named after its
// content, so any number of processes may share the folder and none overwrites
// another's result. Results of earlier runs stay until the folder is emptied.
func (r *Result) Save(dir string) error {
	data, err := encodeJSON(r)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(data)
	name := fmt.Sprintf("%.80s-%x.json", slug(r.scenario()+" "+r.platform()), hash[:8])
	return atomicfile.Write(filepath.Join(dir, name), data, fileMode)
}

// slug turns a text into a file name. It keeps only the characters that every file system and artifact store accepts.
func slug(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	}), "-")
}

// Load merges JSON results and suites into one Suite, ordered by scenario,
// platform and seed. A result that appears twice counts once.
//
// For a folder, it reads the .json files in and below it, except those that hold something else,
// such as a baseline. A path with no results is an error, and so is a file of more than 256 MiB.
func Load(paths ...string) (*Suite, error) {
	merged := &Suite{}
	for _, path := range paths {
		suite, err := loadPath(path)
		if err != nil {
			return nil, err
		}
		if len(suite.Results)+len(suite.Known) == 0 {
			return nil, fmt.Errorf("%s: found no kubesettle results", path)
		}
		merged.add(suite)
	}
	return &Suite{Results: dedupeAndSort(merged.Results), Known: dedupeAndSort(merged.Known)}, nil
}

func (s *Suite) add(other *Suite) {
	s.Results, s.Known = append(s.Results, other.Results...), append(s.Known, other.Known...)
}

func dedupeAndSort(results []*Result) []*Result {
	seen := map[[sha256.Size]byte]bool{}
	results = slices.DeleteFunc(results, func(r *Result) bool {
		data, err := r.MarshalJSON()
		hash := sha256.Sum256(data)
		repeated := err == nil && seen[hash]
		seen[hash] = true
		return repeated
	})
	slices.SortStableFunc(results, func(a, b *Result) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.Platform, b.Platform), cmp.Compare(a.Seed, b.Seed))
	})
	return results
}

func loadPath(path string) (*Suite, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return loadFile(path)
	}
	files, err := input.List(path, []string{".json", ".jsonl", ".ndjson"}, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	suite := &Suite{}
	for _, file := range files {
		found, err := loadFile(file)
		if err == nil {
			suite.add(found)
		} else if !errors.Is(err, errNotAResult) {
			return nil, err
		}
	}
	return suite, nil
}

var (
	errNotAResult = errors.New(`not a kubesettle result or suite: it has no "verdict"`)
	anyVerdict    = regexp.MustCompile(`"verdict"\s*:\s*"(converged|diverged|inconclusive)"`)
)

func loadFile(path string) (*Suite, error) {
	values, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	suite, err := decodeReports(values)
	if errors.Is(err, errNotAResult) && slices.ContainsFunc(values, func(value json.RawMessage) bool { return anyVerdict.Match(value) }) {
		err = errors.New("it mixes results with other JSON: give results and suites one after another, or in an array")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return suite, nil
}

// decodeReports decodes results and suites, and arrays of them such as jq -s makes.
func decodeReports(values []json.RawMessage) (*Suite, error) {
	suite := &Suite{}
	for _, value := range values {
		var items []json.RawMessage
		if !bytes.HasPrefix(value, []byte("[")) || json.Unmarshal(value, &items) != nil || len(items) == 0 {
			items = []json.RawMessage{value}
		}
		for _, item := range items {
			found, err := decodeReport(item)
			if err != nil {
				return nil, err
			}
			suite.add(found)
		}
	}
	return suite, nil
}

func decodeReport(data []byte) (*Suite, error) {
	var keys struct{ Verdict, Results json.RawMessage }
	if json.Unmarshal(data, &keys) != nil || keys.Verdict == nil {
		return nil, errNotAResult
	}
	if keys.Results != nil {
		suite := &Suite{}
		return suite, suite.UnmarshalJSON(data)
	}
	result := &Result{}
	return &Suite{Results: []*Result{result}}, result.UnmarshalJSON(data)
}

// maxFileBytes bounds a file of results, or a baseline. One result with its longest timeline is far smaller.
const maxFileBytes = 256 << 20

// readJSON returns the top-level JSON values in a file. An empty file is an error.
func readJSON(path string) ([]json.RawMessage, error) {
	data, err := input.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	var values []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
			return nil, fmt.Errorf("%s:%d: invalid JSON: %w", path, line, err)
		}
		switch {
		case errors.Is(err, io.EOF) && len(values) > 0:
			return values, nil
		case err != nil:
			return nil, fmt.Errorf("%s: invalid JSON: the file is empty or cut short", path)
		}
		values = append(values, value)
	}
}
