package network

import (
	"context"
	"encoding/binary"
	"io"
	"net"

	"golang.org/x/net/dns/dnsmessage"
)

// dialNameServer connects Go's resolver to an in-process DNS server. A host that the scenario fakes with an HTTP handler (an [Answer])
// resolves to a loopback address. Queries for other hosts are forwarded to the real DNS server.
func dialNameServer(ctx context.Context, _, server string) (net.Conn, error) {
	client, own := net.Pipe()
	go func() {
		defer own.Close()
		question, err := readMessage(own)
		if err != nil {
			return
		}
		reply := answerQuestion(question)
		if reply == nil {
			reply = forwardQuery(ctx, server, question)
		}
		_ = writeMessage(own, reply) // If this fails, the resolver gets no reply and returns its own error.
	}()
	return client, nil
}

func answerQuestion(question []byte) []byte {
	var message dnsmessage.Message
	if message.Unpack(question) != nil || len(message.Questions) != 1 || findAnswer(message.Questions[0].Name.String(), "") == nil {
		return nil
	}
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	if asked := message.Questions[0]; asked.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: asked.Name, Class: asked.Class},
			Body:   &dnsmessage.AResource{A: [4]byte(processLoopbackIP().To4())},
		}}
	}
	reply, _ := message.Pack() // Packing cannot fail, since the message was just unpacked.
	return reply
}

func forwardQuery(ctx context.Context, server string, question []byte) []byte {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", server)
	if err != nil {
		return nil
	}
	defer connection.Close()
	if deadline, ok := ctx.Deadline(); ok && connection.SetDeadline(deadline) != nil || writeMessage(connection, question) != nil {
		return nil
	}
	reply, _ := readMessage(connection)
	return reply
}

// readMessage reads one DNS message from a stream, where each is preceded by its length.
func readMessage(r io.Reader) ([]byte, error) {
	var length uint16
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	return err
}
