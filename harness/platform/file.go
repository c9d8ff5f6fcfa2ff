package platform

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/platformfile"
)

// File returns the platform that a YAML or JSON file describes. The file is read during this call.
// settings must be among those that the file declares. docs/platform-files.md defines the format.
func File(path string, settings ...Setting) Behavior {
	name := formatSelection(path, settings)
	file, err := readFile(path)
	if err != nil {
		// Bypass newBehavior, which would prefix the error with the file's name. This error already begins with it.
		return Behavior(behavior.New(behavior.Parts{Name: name, Err: err}))
	}
	parts := partsOf(file, name, settings)
	parts.Rules = file.RuleNames()
	return newBehavior(parts)
}

func readFile(path string) (*platformfile.File, error) {
	input, err := os.Open(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", path, pathError.Err)
	}
	defer input.Close()
	return platformfile.Read(path, input)
}

func partsOf(file *platformfile.File, name string, settings []Setting) behavior.Parts {
	given := make([]string, len(settings))
	for i, setting := range settings {
		given[i] = string(setting)
	}
	parts := file.Parts(name, given)
	parts.Err = checkSettings(settings, asSettings(file.Settings)...)
	return parts
}

//go:embed shipped/*.yaml
var shippedFiles embed.FS

type parsedFile struct {
	file *platformfile.File
	err  error
}

// shippedParts returns a platform that is built into kubesettle as the embedded file shipped/<name>.yaml. Each file is compiled only once.
func shippedParts(name string, settings ...Setting) behavior.Parts {
	parsed := dynamicadmission.Compiled("shipped/"+name+".yaml", func(path string) parsedFile {
		content, err := shippedFiles.ReadFile(path)
		if err != nil {
			return parsedFile{err: err}
		}
		file, err := platformfile.Read(path, bytes.NewReader(content))
		return parsedFile{file, err}
	})
	if parsed.err != nil {
		return behavior.Parts{Name: name, Err: parsed.err}
	}
	return partsOf(parsed.file, formatSelection(name, settings), settings)
}
