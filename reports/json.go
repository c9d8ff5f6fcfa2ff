package reports

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"
)

// version is the JSON format version of results, suites and baselines. Adding a field does not change it.
const version = 1

// These types have the fields of Result and Suite, but no methods. MarshalJSON and UnmarshalJSON convert to them to avoid endless
// recursion.
type (
	resultFields Result
	suiteFields  Suite
)

// MarshalJSON adds the format's version.
func (r Result) MarshalJSON() ([]byte, error) {
	return marshal(struct {
		Version int `json:"version"`
		resultFields
	}{version, resultFields(r)})
}

// UnmarshalJSON refuses an unknown version or verdict. It ignores unknown fields.
func (r *Result) UnmarshalJSON(data []byte) error {
	var read Result
	if err := unmarshalVersioned(data, (*resultFields)(&read)); err != nil {
		return err
	}
	if !slices.Contains([]Verdict{Converged, Diverged, Inconclusive}, read.Verdict) {
		return fmt.Errorf("the verdict is %.40q, not converged, diverged or inconclusive", read.Verdict)
	}
	*r = read
	return nil
}

// MarshalJSON adds the format's version and the suite's verdict.
func (s Suite) MarshalJSON() ([]byte, error) {
	if s.Results == nil {
		s.Results = []*Result{}
	}
	return marshal(struct {
		Version int     `json:"version"`
		Verdict Verdict `json:"verdict"`
		suiteFields
	}{version, s.Verdict(), suiteFields(s)})
}

// UnmarshalJSON refuses an unknown version. It ignores unknown fields.
func (s *Suite) UnmarshalJSON(data []byte) error {
	var read Suite
	if err := unmarshalVersioned(data, (*suiteFields)(&read)); err != nil {
		return err
	}
	if read.Results == nil || slices.Contains(read.Results, nil) || slices.Contains(read.Known, nil) {
		return errors.New(`a suite needs a list of "results", none of them null`)
	}
	*s = read
	return nil
}

// unmarshalVersioned decodes a file's JSON. It checks the format version first, since a field may have a different type in a later version.
func unmarshalVersioned(data []byte, target any) error {
	var header struct {
		Version json.RawMessage `json:"version"`
	}
	if json.Unmarshal(data, &header) != nil || header.Version == nil {
		return errors.New(`not written by kubesettle: expected a JSON object with a "version"`)
	}
	if number, err := strconv.Atoi(string(header.Version)); err != nil {
		return fmt.Errorf("the format's version must be a whole number without quotes, and is %.20s", header.Version)
	} else if number != version {
		return fmt.Errorf("the format's version is %.20s, and this kubesettle reads only %d: use the release that wrote it, or a later one", header.Version, version)
	}
	err := json.Unmarshal(data, target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return err
}

// marshal encodes a value as JSON for a MarshalJSON method. It does not escape <, > and &, so that the encoder which called the method can
// decide whether to.
func marshal(value any) ([]byte, error) { return marshalIndent(value, "") }

func marshalIndent(value any, indent string) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return data.Bytes(), err
}

// encodeJSON returns indented JSON. It escapes invisible characters, such as bidi marks, even where JSON allows them, so that the
// file is safe to print.
func encodeJSON(value any) ([]byte, error) {
	data, err := marshalIndent(value, "  ")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	out.Grow(len(data))
	for _, r := range string(data) {
		if r <= '~' || !isInvisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.Bytes(), nil
}
