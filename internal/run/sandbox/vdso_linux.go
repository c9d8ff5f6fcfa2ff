package sandbox

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Programs read the time by calling the vDSO, a small library that the kernel maps into each process. installClock rewrites one process's
// copy of the vDSO, so that it reads the time from 8 bytes of memory that kubesettle sets.

// nanosPerClockRead is how far a virtual clock advances each time the program reads it, so that no two timestamps are equal.
const nanosPerClockRead = 50

// clockFunctions returns amd64 machine code to replace the vDSO's functions, by name. The code reads the time from the
// address clockAt. The comment beside each line is its assembly.
func clockFunctions(clockAt int64) map[string][]byte {
	// The two variables below are pieces of machine code that the functions share. The piece "read" loads the virtual time into rax, in
	// nanoseconds. The piece "split" divides that time into seconds (rax) and nanoseconds (rdx).
	split := []byte{0x31, 0xd2, 0xb9, 0x00, 0xca, 0x9a, 0x3b, 0x48, 0xf7, 0xf1} // xor edx, edx; mov ecx, 1e9; div rcx
	read := slices.Concat(
		binary.LittleEndian.AppendUint64([]byte{0x48, 0xb9}, uint64(clockAt)), // mov rcx, clockAt
		[]byte{0xb8, nanosPerClockRead, 0, 0, 0},                              // mov eax, nanosPerClockRead
		[]byte{0xf0, 0x48, 0x0f, 0xc1, 0x01},                                  // lock xadd [rcx], rax
	)
	return map[string][]byte{
		"__vdso_clock_gettime": slices.Concat(
			// Clock IDs 2, 3 and the negative ones measure CPU time. Pass those on to the kernel.
			[]byte{0x85, 0xff, 0x78, 0x08},                // test edi, edi; js kernel
			[]byte{0x8d, 0x47, 0xfe, 0x83, 0xf8, 0x01},    // lea eax, [rdi-2]; cmp eax, 1
			[]byte{0x77, 0x08},                            // ja virtual
			[]byte{0xb8, 0xe4, 0, 0, 0, 0x0f, 0x05, 0xc3}, // kernel: mov eax, SYS_clock_gettime; syscall; ret
			read, // virtual: (a jump label) every clock that does not measure CPU time reads the virtual time
			// Round the time down to a multiple of 65 µs, except for CLOCK_REALTIME. Each read advances the clock a little, so without rounding a
			// very short timer, such as a requeue after 30 ns, would expire by itself and the program would never be idle.
			[]byte{0x85, 0xff, 0x74, 0x03, 0x66, 0x31, 0xc0}, // test edi, edi; jz wall; xor ax, ax (rounds down to 65 µs)
			split, // wall: (a jump label) CLOCK_REALTIME jumps here, so that its time is not rounded down
			[]byte{0x48, 0x89, 0x06, 0x48, 0x89, 0x56, 0x08}, // mov [rsi], rax; mov [rsi+8], rdx
			[]byte{0x31, 0xc0, 0xc3},                         // xor eax, eax; ret
		),
		"__vdso_gettimeofday": slices.Concat(
			read, split,
			[]byte{0x48, 0x85, 0xff, 0x74, 0x12},             // test rdi, rdi; jz done
			[]byte{0x48, 0x89, 0x07, 0x89, 0xd0, 0x31, 0xd2}, // mov [rdi], rax; mov eax, edx; xor edx, edx
			[]byte{0xb9, 0xe8, 0x03, 0, 0, 0xf7, 0xf1},       // mov ecx, 1000; div ecx
			[]byte{0x48, 0x89, 0x47, 0x08},                   // mov [rdi+8], rax
			[]byte{0x31, 0xc0, 0xc3},                         // done: xor eax, eax; ret
		),
		"__vdso_time": slices.Concat(
			read, split,
			[]byte{0x48, 0x85, 0xff, 0x74, 0x03}, // test rdi, rdi; jz done
			[]byte{0x48, 0x89, 0x07, 0xc3},       // mov [rdi], rax; done: ret
		),
	}
}

// installClock gives a virtual clock to a child process, which ptrace has stopped just after exec. It then lets the child run, and returns
// the clock's address in the child's memory.
func installClock(pid int, now int64) (clockAt int64, err error) {
	if runtime.GOARCH != "amd64" {
		return 0, errors.ErrUnsupported
	}
	if err := ignoringEINTR(func() error { _, err := unix.Wait4(pid, nil, 0, nil); return err }); err != nil {
		return 0, err
	}
	maps, err := os.ReadFile(procOfChild(pid) + "/maps")
	if err != nil {
		return 0, err
	}
	start, end := mappingOf(string(maps), "[vdso]")
	// Store the virtual time in the last 8 bytes of the process's stack, which the kernel leaves empty and nothing else reads.
	_, stackEnd := mappingOf(string(maps), "[stack]")
	clockAt = stackEnd - 8

	image := make([]byte, end-start)
	if _, err := unix.PtracePeekData(pid, uintptr(start), image); err != nil {
		return 0, err
	}
	patches, err := patchVDSO(image, clockFunctions(clockAt))
	if err != nil {
		return 0, err
	}
	patches[clockAt-start] = binary.LittleEndian.AppendUint64(nil, uint64(now))
	for offset, code := range patches {
		if _, err := unix.PtracePokeData(pid, uintptr(start+offset), code); err != nil {
			return 0, err
		}
	}
	return clockAt, unix.PtraceDetach(pid)
}

// procOfChild returns the /proc folder of this thread's only child process. That is not always /proc/<pid>: /proc may belong to the host's
// PID namespace, where the child has a different ID. So it looks the ID up in /proc first.
func procOfChild(pid int) string {
	if children, _ := os.ReadFile("/proc/thread-self/children"); len(children) > 0 {
		return "/proc/" + strings.TrimSpace(string(children))
	}
	return fmt.Sprint("/proc/", pid)
}

func mappingOf(maps, name string) (start, end int64) {
	for line := range strings.Lines(maps) {
		if strings.HasSuffix(line, name+"\n") {
			_, _ = fmt.Sscanf(line, "%x-%x", &start, &end) // if the line cannot be parsed, the range stays empty and installClock fails
		}
	}
	return start, end
}

// patchVDSO returns the bytes to write into the vDSO, by offset. The new functions go in
// the unused end of the image, and each old one starts with a jump to its replacement.
func patchVDSO(image []byte, functions map[string][]byte) (map[int64][]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	patches, free := map[int64][]byte{}, int64(len(image))
	for _, symbol := range symbols {
		if code, replaced := functions[symbol.Name]; replaced {
			const jumpSize = 5
			entry := int64(symbol.Value)
			free -= int64(len(code))
			patches[free], patches[entry] = code, binary.LittleEndian.AppendUint32([]byte{0xe9}, uint32(free-entry-jumpSize))
		}
	}
	if len(patches) != 2*len(functions) || slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return int64(p.Off+p.Filesz) > free }) {
		return nil, errors.New("the vDSO has an unknown layout")
	}
	return patches, nil
}
