package manifest

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kubectl reads YAML 1.1, in which these words are booleans unless quoted.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// Text pasted from a web page can hold no-break spaces, which YAML takes for part of a word.
const (
	noBreakSpace = "\u00a0"
	noBreakHint  = "replace the no-break spaces (U+00A0) with plain ones"
)

// scalarValue converts a YAML scalar to the JSON value that kubectl would send. kubectl follows YAML 1.1, so an unquoted "yes" becomes true.
func scalarValue(node *yaml.Node) (any, error) {
	tag := node.ShortTag()
	if value, ok := booleans[node.Value]; ok && (node.Style == 0 || tag == "!!bool") {
		return value, nil
	}
	if node.Style == 0 && strings.HasPrefix(node.Value, noBreakSpace) {
		return nil, errors.New(noBreakHint)
	}
	if tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, fmt.Errorf("%.40q is not a valid %s", node.Value, tag)
	}
	switch value := value.(type) {
	case int:
		return int64(value), nil
	case uint64:
		return float64(value), nil
	case float64:
		return jsonNumber(node, value)
	case string:
		return strings.ToValidUTF8(value, "\uFFFD"), nil // a YAML !!binary value may hold bytes that are not UTF-8
	case nil, bool, int64:
		return value, nil
	}
	return node.Value, nil
}

func jsonNumber(node *yaml.Node, value float64) (any, error) {
	if math.IsInf(value, 0) || math.IsNaN(value) {
		return nil, fmt.Errorf("%s is not a number that JSON can hold: put it in quotes", node.Value)
	}
	if whole, err := strconv.ParseInt(strconv.FormatFloat(value, 'f', -1, 64), 10, 64); err == nil {
		return whole, nil
	}
	return value, nil
}
