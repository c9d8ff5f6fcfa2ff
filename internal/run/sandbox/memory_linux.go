package sandbox

import (
	"io"

	"golang.org/x/sys/unix"
)

// Memory is the ID of a sandboxed process. Its methods read and write that process's memory.
type Memory int

// ReadAt fills the buffer from an address in the process's memory.
func (m Memory) ReadAt(buffer []byte, address int64) (int, error) {
	return m.transfer(unix.ProcessVMReadv, buffer, address)
}

// WriteAt copies data to an address in the process's memory.
func (m Memory) WriteAt(data []byte, address int64) (int, error) {
	return m.transfer(unix.ProcessVMWritev, data, address)
}

func (m Memory) transfer(call func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), buffer []byte, address int64) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	local := unix.Iovec{Base: &buffer[0]}
	local.SetLen(len(buffer))
	size, err := call(int(m), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	if err == nil && size < len(buffer) {
		err = io.ErrUnexpectedEOF
	}
	return max(size, 0), err
}
