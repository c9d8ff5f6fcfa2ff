package binaries

import (
	"strings"
	"sync"
)

const outputTailBytes = 8 << 10

// outputTail keeps the end of what processes print, for error messages.
type outputTail struct {
	mutex sync.Mutex
	text  []byte
}

func (o *outputTail) Write(text []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.text = append(o.text, text...)
	o.text = o.text[max(0, len(o.text)-outputTailBytes):]
	return len(text), nil
}

func (o *outputTail) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return string(o.text)
}

// lastLine returns the last line of output, where etcd and Kubernetes' programs say why they exit.
func (o *outputTail) lastLine() string {
	text := strings.TrimSpace(o.String())
	return text[strings.LastIndexByte(text, '\n')+1:]
}
