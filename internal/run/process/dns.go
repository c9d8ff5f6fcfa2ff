package process

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// The fake IP addresses start at 198.18.0.1 and stay within 198.18.0.0/15, a range that is reserved for benchmarks and is not routed.
const firstFakeIP, maxNames = 198<<24 | 18<<16 | 1, 1<<17 - 2

// nameServer is the binary's DNS server. It gives each host name a fake IP address of its own, so that the address of a connection
// shows which name the binary dialled.
type nameServer struct {
	socket net.PacketConn

	mu    sync.Mutex
	names []string
}

// serve answers DNS queries until the socket is closed.
func (s *nameServer) serve() {
	buffer := make([]byte, 1500)
	for {
		size, sender, err := s.socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(buffer[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		answer := dnsmessage.Message{
			Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
			Questions: query.Questions,
		}
		if question := query.Questions[0]; question.Type == dnsmessage.TypeA {
			answer.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 30},
				Body:   &dnsmessage.AResource{A: s.addressOf(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))},
			}}
		}
		if packet, err := answer.Pack(); err == nil {
			_, _ = s.socket.WriteTo(packet, sender) // if the answer is lost, the resolver asks again
		}
	}
}

func (s *nameServer) addressOf(name string) (address [4]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.names, name)
	if at < 0 {
		if at = len(s.names); at < maxNames {
			s.names = append(s.names, name)
		}
	}
	binary.BigEndian.PutUint32(address[:], uint32(firstFakeIP+at))
	return address
}

var fakeIPPattern = regexp.MustCompile(`\b198\.1[89]\.\d+\.\d+\b`)

// restoreHostNames replaces each fake IP address in a text with the host name that it was given for.
func (s *nameServer) restoreHostNames(text string) string {
	return fakeIPPattern.ReplaceAllStringFunc(text, func(match string) string {
		address, _ := netip.ParseAddr(match) // on failure the address is zero and has no name, so the text stays
		return cmp.Or(s.nameOf(address), match)
	})
}

// nameOf returns the host name that this server resolved to the address, or "".
func (s *nameServer) nameOf(address netip.Addr) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address.Is4() {
		if at := binary.BigEndian.Uint32(address.AsSlice()) - firstFakeIP; at < uint32(len(s.names)) {
			return s.names[at]
		}
	}
	return ""
}
