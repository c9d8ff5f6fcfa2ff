package sandbox

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// poller is a network poller for goroutines in a synctest bubble, where blocking on a real socket would stop virtual time. Its
// files are non-blocking, and a goroutine that needs one waits on a channel until poll wakes it.
type poller struct {
	epoll int
	// In virtual time, data written to the sandboxed process stays in a buffer until poller.flush is called. Each write calls requestFlush
	// to ask for that. On the real clock requestFlush is nil, and data is sent at once.
	requestFlush func()

	mu     sync.Mutex
	files  map[int32]*file
	unsent []*file
}

// file is a socket or a pipe to a sandboxed process. Writes to it are buffered, and never block.
type file struct {
	poller *poller
	// mayBeAwake is set after any I/O that may have woken the sandboxed process. Virtual time advances only while that process is idle, so
	// the sandbox must then check it again.
	mayBeAwake *atomic.Bool
	ready      chan struct{}

	mu          sync.Mutex
	fd          int
	output      []byte
	closed      bool
	writeClosed bool
	deadline    time.Time
}

func newPoller(requestFlush func()) (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &poller{epoll: epoll, requestFlush: requestFlush, files: map[int32]*file{}}, err
}

// adopt makes a descriptor non-blocking, and adds it to the poller. The returned file owns the descriptor.
func (p *poller) adopt(fd int, mayBeAwake *atomic.Bool) (*file, error) {
	f := &file{poller: p, mayBeAwake: mayBeAwake, fd: fd, ready: make(chan struct{}, 1)}
	mayBeAwake.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	event := &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(fd)}
	if err := errors.Join(unix.SetNonblock(fd, true), unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, event)); err != nil {
		unix.Close(fd)
		return nil, err
	}
	p.files[int32(fd)] = f
	return f, nil
}

// poll wakes the goroutines that wait on files which are now ready, and reports whether any file was.
func (p *poller) poll(timeout time.Duration) bool {
	var events [64]unix.EpollEvent
	var count int
	_ = ignoringEINTR(func() (err error) { // only EINTR can happen on an open epoll descriptor
		count, err = unix.EpollWait(p.epoll, events[:], int(timeout.Milliseconds()))
		return err
	})
	for _, event := range events[:max(count, 0)] {
		p.mu.Lock()
		f := p.files[event.Fd]
		p.mu.Unlock()
		if f != nil {
			f.flush()
			f.wake()
		}
	}
	return count > 0
}

// flush sends the buffered output.
func (p *poller) flush() {
	p.mu.Lock()
	unsent := p.unsent
	p.unsent = nil
	p.mu.Unlock()
	for _, f := range unsent {
		f.flush()
	}
}

func (p *poller) close() {
	p.mu.Lock()
	files := p.files
	p.files = nil
	p.mu.Unlock()
	for _, f := range files {
		f.mu.Lock()
		f.closed, f.output = true, nil
		f.mu.Unlock()
		f.flush()
		f.wake()
	}
	unix.Close(p.epoll)
}

func (f *file) wake() {
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

// await repeats a system call for as long as it would block.
func (f *file) await(call func(fd int) error) error {
	for {
		f.mu.Lock()
		var err error
		switch {
		case f.closed:
			err = net.ErrClosed
		case !f.deadline.IsZero() && !time.Now().Before(f.deadline):
			err = os.ErrDeadlineExceeded
		default:
			err = ignoringEINTR(func() error { return call(f.fd) })
		}
		deadline := f.deadline
		f.mu.Unlock()
		if !errors.Is(err, unix.EAGAIN) {
			f.mayBeAwake.Store(true)
			return err
		}
		var expired <-chan time.Time
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case <-f.ready:
		case <-expired:
		}
	}
}

func (f *file) Read(buffer []byte) (size int, err error) {
	err = f.await(func(fd int) (err error) {
		size, err = unix.Read(fd, buffer)
		return err
	})
	if err == nil && size == 0 && len(buffer) > 0 {
		err = io.EOF
	}
	return max(size, 0), err
}

func (f *file) Write(data []byte) (int, error) {
	return len(data), f.queueChange(func() { f.output = append(f.output, data...) })
}

// CloseWrite tells the other end that no more is coming.
func (f *file) CloseWrite() error { return f.queueChange(func() { f.writeClosed = true }) }

// Close closes the descriptor once its buffered output has been sent.
func (f *file) Close() error {
	defer f.wake()
	return f.queueChange(func() { f.closed = true })
}

func (f *file) queueChange(change func()) error {
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return net.ErrClosed
	}
	change()
	f.mu.Unlock()
	p := f.poller
	if p.requestFlush == nil {
		f.flush()
		return nil
	}
	p.mu.Lock()
	p.unsent = append(p.unsent, f)
	p.mu.Unlock()
	p.requestFlush()
	return nil
}

func (f *file) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fd < 0 || len(f.output) == 0 && !f.closed && !f.writeClosed {
		return
	}
	f.mayBeAwake.Store(true)
	for len(f.output) > 0 {
		switch size, err := unix.SendmsgN(f.fd, f.output, nil, nil, unix.MSG_NOSIGNAL); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			return
		case err != nil:
			f.output = nil // drop the data; the next Read reports that the other end has gone
		default:
			f.output = f.output[size:]
		}
	}
	f.output = nil
	if f.writeClosed {
		_, f.writeClosed = unix.Shutdown(f.fd, unix.SHUT_WR), false
	}
	if f.closed {
		f.poller.mu.Lock()
		delete(f.poller.files, int32(f.fd))
		f.poller.mu.Unlock()
		unix.Close(f.fd)
		f.fd = -1
	}
}

func (f *file) SetReadDeadline(deadline time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = deadline
	f.wake()
	return nil
}

func (f *file) SetDeadline(deadline time.Time) error { return f.SetReadDeadline(deadline) }

func (*file) SetWriteDeadline(time.Time) error { return nil }
