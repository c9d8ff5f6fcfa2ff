package process

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

// argsPlaceholder, given as a whole argument, is replaced by the container's arguments.
const argsPlaceholder = "{{args}}"

var (
	// Placeholders have doubled braces, so that a shell's ${port} is not taken for one.
	placeholderPattern = regexp.MustCompile(`\{\{ ?([A-Za-z_-]+)(?::([\w-]+))? ?\}\}`)
	placeholderNames   = []string{"port", "webhook-port", "cert-dir", "kubeconfig", "namespace", "args"}
)

// checkPlaceholders rejects a misspelt placeholder. Other words in braces are
// allowed, since they may belong to a template, such as {{end}}.
func checkPlaceholders(texts []string) error {
	for _, text := range texts {
		for _, match := range placeholderPattern.FindAllStringSubmatch(text, -1) {
			if meant, near := suggest.Closest(match[1], placeholderNames); near && meant != match[1] && match[1] != "name" {
				return fmt.Errorf("unknown placeholder %s; did you mean {{%s}}?", match[0], meant)
			}
		}
	}
	return nil
}

// placeholders holds the values of {{port}}, {{kubeconfig}} and the like for one start of a binary.
type placeholders struct {
	kubeconfig, certDir string
	namespace           string
	webhookPort         int
	namedPorts          map[string]int
	usedPorts           []int
	err                 error
}

func (p *placeholders) expand(texts []string) []string {
	filled := make([]string, len(texts))
	for i, text := range texts {
		filled[i] = placeholderPattern.ReplaceAllStringFunc(text, p.value)
	}
	return filled
}

func (p *placeholders) value(text string) string {
	switch match := placeholderPattern.FindStringSubmatch(text); match[1] {
	case "port":
		return strconv.Itoa(p.port(match[2]))
	case "webhook-port":
		if p.webhookPort == 0 {
			p.webhookPort = p.port("")
		}
		return strconv.Itoa(p.webhookPort)
	case "cert-dir":
		return p.certDir
	case "kubeconfig":
		return p.kubeconfig
	case "namespace":
		return p.namespace
	}
	return text
}

// port returns a free port for {{port}} or {{port:NAME}}. Each plain {{port}} gets a new port, and every use
// of one NAME gets the same port.
func (p *placeholders) port(name string) int {
	if port, known := p.namedPorts[name]; known && name != "" {
		return port
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		p.err = errors.Join(p.err, fmt.Errorf("finding a free port: %w", err))
		return 0
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	if slices.Contains(p.usedPorts, port) {
		return p.port(name)
	}
	if p.namedPorts == nil {
		p.namedPorts = map[string]int{}
	}
	p.namedPorts[name], p.usedPorts = port, append(p.usedPorts, port)
	return port
}
