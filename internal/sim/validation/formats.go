package validation

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

func dnsLabel(value string) []string { return validation.IsDNS1123Label(value) }

func dnsSubdomain(value string) []string { return validation.IsDNS1123Subdomain(value) }

func qualifiedName(value string) []string { return content.IsLabelKey(value) }

func dataKey(value string) []string { return validation.IsConfigMapKey(value) }

func noBacksteps(value string) []string {
	if slices.Contains(strings.Split(value, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}

// relativePath checks that a path stays inside a volume: it is relative, and has no ".." element.
func relativePath(value string) []string {
	if path.IsAbs(value) {
		return append([]string{"must be a relative path"}, noBacksteps(value)...)
	}
	return noBacksteps(value)
}

// projectedPath checks a path as relativePath does. It also rejects a leading "..", which the kubelet reserves for names
// such as "..data".
func projectedPath(value string) []string {
	details := relativePath(value)
	if strings.HasPrefix(value, "..") && !strings.HasPrefix(value, "../") {
		details = append(details, "must not start with '..'")
	}
	return details
}

func isIP(value string) bool { return netutils.ParseIPSloppy(value) != nil }

// ip validates an IP address, and reports whether it is valid. It allows leading zeros, as kube-apiserver does in its older fields.
func (p fieldValidator) ip(value string) bool {
	errs := validation.IsValidIPForLegacyField(p.path, value, false, nil)
	p.add(errs...)
	return len(errs) == 0
}

// cidr validates a CIDR, and reports whether it is valid. Like ip, it allows leading zeros.
func (p fieldValidator) cidr(value string) bool {
	errs := validation.IsValidCIDRForLegacyField(p.path, value, false, nil)
	p.add(errs...)
	return len(errs) == 0
}

func (p fieldValidator) portNumber(port int32) { between(p, port, 1, 65535) }

func (p fieldValidator) portNumberOrName(port intstr.IntOrString) {
	if port.Type == intstr.Int {
		p.portNumber(port.IntVal)
	} else {
		p.checkFormat(port.StrVal, validation.IsValidPortName)
	}
}

// intOrPercent validates a value such as 3 or "25%", and returns the number in it: 3 or 25.
func (p fieldValidator) intOrPercent(value *intstr.IntOrString) int {
	switch {
	case value == nil:
		return 0
	case value.Type == intstr.Int:
		nonNegative(p, value.IntVal)
		return int(value.IntVal)
	}
	p.invalidForEach(value, validation.IsValidPercent(value.StrVal))
	number, _ := strconv.Atoi(strings.TrimSuffix(value.StrVal, "%")) // a malformed percentage counts as 0, as in kube-apiserver
	return number
}

// intOrPercentUpTo100 is like intOrPercent, but rejects more than 100%.
func (p fieldValidator) intOrPercentUpTo100(value *intstr.IntOrString) int {
	number := p.intOrPercent(value)
	if number > 100 && strings.HasSuffix(value.StrVal, "%") {
		p.invalid(value, "must not be greater than 100%")
	}
	return number
}

// isPlainInt32 reports whether a text is an int32 with no plus sign and no leading zeros.
func isPlainInt32(value string) bool {
	_, err := strconv.ParseInt(value, 10, 32)
	return err == nil && value[0] != '+' && (value[0] != '0' || value == "0")
}

func groupVersion(value string) []string {
	if _, err := schema.ParseGroupVersion(value); err != nil {
		return []string{err.Error()}
	}
	return nil
}

// onePerIPFamily allows at most one IPv4 and one IPv6 entry in a list of addresses or CIDRs.
func (p fieldValidator) onePerIPFamily(values []string) {
	isIPv6 := func(value string) bool { return strings.Contains(value, ":") }
	if len(values) > 2 || len(values) == 2 && isIPv6(values[0]) == isIPv6(values[1]) {
		p.invalid(values, "may specify no more than one IP for each IP family")
	}
}
