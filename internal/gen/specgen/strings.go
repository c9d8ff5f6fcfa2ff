package specgen

import (
	"regexp"
	"strings"
)

// stringCategory is a sort of string, such as image references or host names, with the values to try for it. The values use only reserved
// host names and IP addresses, so an operator that calls one reaches no real server.
type stringCategory struct {
	// names is a pattern for the names of fields that hold this sort of string. It is matched against the name in lower case.
	names  *regexp.Regexp
	values []string
}

func newCategory(names string, values ...string) *stringCategory {
	return &stringCategory{regexp.MustCompile(names), values}
}

var (
	cpus       = newCategory(`cpus?(request|limit)?s?$`, "1", "1000m", "0.5", "500m", "1.0", "100m", "1500m", "0.1005", "2")
	sizes      = newCategory(`(memory|mem|size|storage|capacity|disk)(request|limit)?s?$`, "1Gi", "1024Mi", "0.5Gi", "1.5Gi", "1000M", "1e9", "134217728", "64Mi", "2G")
	quantities = newCategory(`^(limits|requests|hard|overhead)$`, "1", "1000m", "0.5", "1Gi", "1024Mi", "0.5Gi", "1e3")
	durations  = newCategory(`(duration|timeout|interval|period|ttl|delay|retention|after|before|every|frequency|window|expiry|maxage)$`,
		"1m", "60s", "1h", "90s", "1m0s", "1.5h", "24h", "0s")
	times        = newCategory(`(timestamp|time|date)$`, "2000-01-01T00:00:00Z", "2040-01-01T01:00:00+01:00", "2000-01-01T00:00:00.5Z")
	percentages  = newCategory(`(unavailable|available|surge|percent|percentage)$`, "50%", "100%", "0%")
	base64Values = newCategory(`cabundle$`, "YWxwaGE=", "YmV0YQo=")

	stringCategories = []*stringCategory{
		cpus, sizes, quantities, durations, times, percentages, base64Values,
		newCategory(`pullpolicy$`, "Always", "IfNotPresent", "Never"),
		newCategory(`servicetype$`, "ClusterIP", "NodePort", "LoadBalancer"),
		newCategory(`protocol$`, "TCP", "UDP"),
		newCategory(`accessmodes?$`, "ReadWriteOnce", "ReadWriteMany"),
		newCategory(`storageclass(name)?$`, "standard", "alpha"),
		newCategory(`serviceaccount(name)?$`, "default", "alpha"),
		newCategory(`namespaces?$`, "default", "alpha"),
		newCategory(`(loglevel|level)$`, "debug", "info", "INFO"),
		newCategory(`(image|images|repository)$`, "registry.invalid/app:1.0", "registry.invalid/app:latest", "app", "registry.invalid:5000/team/app",
			"registry.invalid/app@sha256:"+strings.Repeat("5a", 32)),
		newCategory(`(version|tag)$`, "1.0.0", "v1.0.0", "2.1", "latest", "1.0.0-rc.1"),
		newCategory(`(path|paths|dir|directory|folder)$`, "/alpha", "/beta", "/", "/alpha/", "/gamma/delta", "alpha"),
		newCategory(`(url|urls|uri|endpoint|endpoints)$`, "https://example.invalid", "https://example.invalid/", "http://alpha.example.invalid:80/beta"),
		newCategory(`(host|hosts|hostnames?|domains?|dnsnames?|fqdn)$`, "alpha.example.invalid", "beta.example.invalid", "*.example.invalid", "Alpha.Example.invalid", "example.invalid."),
		newCategory(`(cidrs?|ranges|subnets?)$`, "192.0.2.0/24", "198.51.100.0/24", "2001:db8::/32", "192.0.2.1/24"),
		newCategory(`(^ips?|[^hz]ips?|address|addresses)$`, "192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:DB8:0::1"),
		newCategory(`(schedule|cron)$`, "0 * * * *", "@daily", "*/30 * * * *"),
		newCategory(`timezone$`, "Etc/UTC", "Asia/Tokyo"),
		newCategory(`e?mail$`, "alpha@example.invalid"),
		newCategory(`(args|flags)$`, "--alpha", "--beta=1", "--gamma"),
	}

	// formats has a valid value for each OpenAPI format, such as uuid, that no stringCategory covers.
	formats = []string{
		"2000-01-01", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-32d3-a456-426614174000",
		"123e4567-e89b-52d3-a456-426614174000", "00:00:5e:00:53:01", "#aabbcc", "rgb(1,2,3)", "507f1f77bcf86cd799439011",
	}

	// plainWords are valid as nearly any name, label or value.
	plainWords = []string{"alpha", "beta", "gamma", "delta", "epsilon", "zeta"}
	// oddWords are strings that software tends to trim, lower-case, truncate or parse as another type.
	oddWords = []string{"", "Alpha", "alpha.beta", "true", "010", strings.Repeat("a", 63), strings.Repeat("b", 70), " alpha ", "alpha\nbeta\n", "alpha,beta", "é<&>"}
	oddKeys  = []string{"example.com/alpha", "app.kubernetes.io/name", "app", "alpha.beta", "Alpha"}
)

func categoryOf(name string) *stringCategory {
	name = strings.ToLower(name)
	for _, t := range stringCategories {
		if t.names.MatchString(name) {
			return t
		}
	}
	return nil
}
