// Package rawjson reads parts of a JSON document without decoding the rest. Most writes in a cluster's audit log or watch stream
// change a few fields of a large object, so decoding every object in full would be the slowest part of reading them. Invalid JSON
// gives incomplete results, and never a panic.
package rawjson

import (
	"bytes"
	"iter"

	"k8s.io/apimachinery/pkg/util/json"
)

// Members yields the name and the value of each field of a JSON object. Escape sequences in a name are not decoded.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		if !IsObject(object) {
			return
		}
		for rest := object[1:]; ; {
			var name, value []byte
			if name, rest = cutValue(rest); len(name) < 2 || name[0] != '"' {
				return
			}
			if value, rest = cutValue(rest); len(value) == 0 || !yield(name[1:len(name)-1], value) {
				return
			}
		}
	}
}

// IsObject reports whether a value is a JSON object.
func IsObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// cutValue splits off the first value, after any space and punctuation.
func cutValue(data []byte) (value, rest []byte) {
	for len(data) > 0 && (data[0] <= ' ' || data[0] == ',' || data[0] == ':') {
		data = data[1:]
	}
	depth := 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			if depth == 0 && i < len(data) {
				return data[:i+1], data[i+1:]
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ',' || c <= ' '):
			return data[:i], data[i:]
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return data[:i+1], data[i+1:]
			}
		}
	}
	return nil, nil
}

// Get returns the value at a path of member names, or nil.
func Get(value []byte, path ...string) []byte {
	if len(path) == 0 {
		return value
	}
	for name, member := range Members(value) {
		if string(name) == path[0] {
			return Get(member, path[1:]...)
		}
	}
	return nil
}

// Text returns the string at a path, or "".
func Text(value []byte, path ...string) (text string) {
	value = Get(value, path...)
	if len(value) < 2 || value[0] != '"' {
		return ""
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	_ = json.Unmarshal(value, &text) // on an error, text stays empty
	return text
}

// Decode returns a value in its unstructured form, or nil.
func Decode(value []byte) (decoded any) {
	if len(value) > 0 {
		_ = json.Unmarshal(value, &decoded) // on an error, decoded stays nil
	}
	return decoded
}

// Differing compares two JSON objects recursively, and returns the fields that differ: ofA holds their decoded values in a, and ofB those
// in b. The last argument is a field name to skip at any depth.
func Differing(a, b []byte, ignored string) (ofA, ofB map[string]any) {
	ofA, ofB = map[string]any{}, map[string]any{}
	others := map[string][]byte{}
	for name, value := range Members(b) {
		others[string(name)] = value
	}
	for name, value := range Members(a) {
		other := others[string(name)]
		delete(others, string(name))
		switch {
		case bytes.Equal(value, other) || string(name) == ignored:
		case IsObject(value) && IsObject(other):
			ofA[string(name)], ofB[string(name)] = Differing(value, other, ignored)
		default:
			ofA[string(name)], ofB[string(name)] = Decode(value), Decode(other)
		}
	}
	for name, value := range others {
		if name != ignored {
			ofB[name] = Decode(value)
		}
	}
	return ofA, ofB
}
