// Package compare says whether two servers gave the same answer, once the
// values that each server draws at random have been replaced by placeholders.
package compare

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

var (
	uidPattern         = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	tokenVolumePattern = regexp.MustCompile(`kube-api-access-[a-z0-9]{5}`)
	agePattern         = regexp.MustCompile(`^(\d+[ms])+$`)
	literalPattern     = regexp.MustCompile(`[0-9a-f][0-9a-f.-]{4,}`)
)

// Normalizer replaces the random values in one server's answers by placeholders. Equal values get equal placeholders, so the
// answers still show whether a resourceVersion or a UID changed. Use a new Normalizer for each server and each independent
// sequence of requests. The zero value is ready to use.
type Normalizer struct {
	placeholders   map[randomValue]string
	counts         map[string]int
	sentByClient   map[string]bool
	generatedNames []string
}

// randomValue is one value that a server chose, such as a UID. series names the set within which its placeholder is numbered, such as all
// UIDs, or one object's resourceVersions.
type randomValue struct{ series, value string }

// Sent records a request's body. A UID, address or node port that the client sent is not random, so it gets no
// placeholder in later answers.
func (n *Normalizer) Sent(body []byte) {
	if n.sentByClient == nil {
		n.sentByClient = map[string]bool{}
	}
	for _, literal := range literalPattern.FindAll(body, -1) {
		n.sentByClient[string(literal)] = true
	}
}

// normalize returns a normalised copy of decoded JSON.
func (n *Normalizer) normalize(value any) any { return n.walk("", value) }

func (n *Normalizer) walk(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return n.object(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = n.walk(key, item)
		}
		if key == "managedFields" {
			slices.SortStableFunc(items, byManager)
		}
		return items
	case string:
		if key == "continue" && value != "" {
			return "<token>"
		}
		if key == "cells" && agePattern.MatchString(value) {
			return "<age>"
		}
		if key == "storageVersionHash" {
			return "<hash>"
		}
		if key == "token" && strings.Count(value, ".") == 2 {
			return "<JWT>"
		}
		return n.text(value)
	case float64, int64:
		if key == "nodePort" || key == "healthCheckNodePort" {
			return n.placeholderUnlessSent("node port", value)
		}
	}
	return value
}

func (n *Normalizer) object(object map[string]any) map[string]any {
	if metadata, ok := object["metadata"].(map[string]any); ok {
		n.recordGeneratedName(metadata)
	}
	normal := make(map[string]any, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		normal[n.replaceRandomParts(key)] = n.walk(key, object[key])
	}
	if version, _ := object["resourceVersion"].(string); version != "" {
		normal["resourceVersion"] = "<list version>"
		if uid, ok := object["uid"].(string); ok {
			normal["resourceVersion"] = n.placeholder("version", uid, version)
		}
	}
	return normal
}

func (n *Normalizer) recordGeneratedName(metadata map[string]any) {
	name, _ := metadata["name"].(string)
	prefix, _ := metadata["generateName"].(string)
	if prefix != "" && len(name) == min(len(prefix), 58)+5 && !slices.Contains(n.generatedNames, name) {
		n.generatedNames = append(n.generatedNames, name)
	}
}

// byManager sorts managedFields entries by operation and manager. The server's own order is not repeatable, since it depends on the
// second in which each write happened.
func byManager(a, b any) int {
	key := func(entry any) string {
		fields, _ := entry.(map[string]any)
		return fmt.Sprint(fields["operation"], "/", fields["manager"], "/", fields["apiVersion"], "/", fields["subresource"])
	}
	return cmp.Compare(key(a), key(b))
}

func (n *Normalizer) text(text string) any {
	// Assume that the server set any timestamp within a day of now, and replace it. A test that wants its own timestamp compared must
	// therefore use one that is more than a day from today.
	if at, err := time.Parse(time.RFC3339, text); err == nil && time.Since(at).Abs() < 24*time.Hour {
		return "<now>"
	}
	if address, err := netip.ParseAddr(text); err == nil && netip.MustParsePrefix(builtin.ServiceCIDR).Contains(address) {
		return n.placeholderUnlessSent("address", text)
	}
	if strings.HasPrefix(text, "too old resource version") {
		return "too old resource version"
	}
	text = n.replaceRandomParts(text)
	// Shorten a long string to a prefix and a checksum, to keep the recorded answers small.
	if len(text) > 600 {
		return fmt.Sprintf("%s<%d bytes, checksum %08x>", strings.ToValidUTF8(text[:200], ""), len(text), crc32.ChecksumIEEE([]byte(text)))
	}
	return text
}

// replaceRandomParts replaces the UIDs and generated name suffixes within a string.
func (n *Normalizer) replaceRandomParts(text string) string {
	for i, name := range n.generatedNames {
		text = strings.ReplaceAll(text, name, fmt.Sprintf("%s<suffix %d>", name[:len(name)-5], i+1))
	}
	if len(text) < len("kube-api-access-") {
		return text
	}
	text = tokenVolumePattern.ReplaceAllString(text, "kube-api-access-<suffix>")
	return uidPattern.ReplaceAllStringFunc(text, func(uid string) string { return fmt.Sprint(n.placeholderUnlessSent("uid", uid)) })
}

func (n *Normalizer) placeholderUnlessSent(label string, value any) any {
	text := fmt.Sprint(value)
	if _, drawn := n.placeholders[randomValue{label, text}]; !drawn && n.sentByClient[text] {
		return value
	}
	return n.placeholder(label, "", text)
}

// placeholder returns text such as "<uid 2>" for a random value, where "uid" is the label. Values are numbered in order of first
// appearance, separately for each label. Values with an owner, such as one object's resourceVersions, are numbered for that owner
// alone.
func (n *Normalizer) placeholder(label, owner, value string) string {
	if n.placeholders == nil {
		n.placeholders, n.counts = map[randomValue]string{}, map[string]int{}
	}
	key := randomValue{label + owner, value}
	if _, ok := n.placeholders[key]; !ok {
		n.counts[key.series]++
		n.placeholders[key] = fmt.Sprintf("<%s %d>", label, n.counts[key.series])
	}
	return n.placeholders[key]
}
