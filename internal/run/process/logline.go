package process

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubesettle/kubesettle/internal/trace"
)

var (
	// klogHeader matches the start of a klog line, such as "E0102 15:04:05.000000 1 main.go:12] ".
	klogHeader = regexp.MustCompile(`^([IWEF])\d{4} [\d:.]+ +\d+ [^ \]]+\] `)
	// levelWord matches a log level, such as ERROR, as a word of its own in a plain-text line.
	levelWord    = regexp.MustCompile(`(?:^|[\s\[|])(TRACE|DEBUG|DEBU|DBG|INFO|INF|NOTICE|WARNING|WARN|WRN|ERROR|ERRO|ERR|SEVERE|CRITICAL|FATAL|FATA|DPANIC|PANIC)(?:[\s\]|:]+|\[|$)|\t(debug|info|warn|error|dpanic)\t`)
	keyValuePair = regexp.MustCompile(`([\w.]+)=("(?:[^"\\]|\\.)*"|\S*)`)

	errorLevels = []string{"e", "f", "error", "erro", "err", "severe", "critical", "fatal", "fata", "dpanic", "panic"}
)

// maxLevelOffset is how many bytes of a log line are searched for its level. That leaves room for a time and a logger's name.
const maxLevelOffset = 90

// reconcilerError is controller-runtime's message for an error that Reconcile returned.
const reconcilerError = "Reconciler error"

// logRecord is one parsed line of a binary's log.
type logRecord struct {
	level, message string
	fields         map[string]string
}

// parseLoggedError parses a log line from zap, klog, slog, logrus, zerolog, Python or Java, and reports whether the line is an
// error. Only the log level decides that, so an INFO line that mentions an error is not one.
func parseLoggedError(line string) (trace.LoggedError, bool) {
	record := parseRecord(ansiColor.ReplaceAllString(line, ""))
	if !slices.Contains(errorLevels, strings.ToLower(record.level)) {
		return trace.LoggedError{}, false
	}
	fields := record.fields
	logged := trace.LoggedError{Failure: trace.Failure{Message: record.message}}
	cause := cmp.Or(fields["error"], fields["err"], fields["panic"])
	if cause != "" && (record.message == "" || record.message == reconcilerError) {
		logged.Failure.Message = cause
	} else if cause != "" {
		logged.Failure.Message += ": " + cause
	}
	logged.Failure.Message = cmp.Or(logged.Failure.Message, line)
	logged.Failure.Panicked = strings.HasPrefix(logged.Failure.Message, "panic: ") || fields["panic"] != ""
	logged.Failure.Terminal = strings.HasPrefix(logged.Failure.Message, "terminal error: ")
	logged.Failure.Outside = strings.Contains(logged.Failure.Message, "dial tcp")
	logged.Failure.File = missingFileIn(logged.Failure.Message)
	logged.Failure.Handled = fields["reconcileID"] != "" && !isReconcilerError(line, logged.Failure)
	logged.Failure.Advisory = logged.Failure.Handled && cause == ""
	logged.Actor.Controller = fields["controller"]
	if logged.Subject = fields["request"]; fields["name"] != "" && fields["controller"] != "" {
		logged.Subject = strings.TrimPrefix(fields["namespace"]+"/"+fields["name"], "/")
	}
	return logged, true
}

// isReconcilerError reports whether an error's line is controller-runtime's own report of a failed reconcile.
func isReconcilerError(line string, failure trace.Failure) bool {
	return failure.Panicked || strings.Contains(line, reconcilerError)
}

// isStartingWorkersLine recognises the line with which controller-runtime starts a controller.
func isStartingWorkersLine(line string) bool {
	return strings.Contains(line, "Starting workers") && strings.Contains(line, "worker count")
}

// joinMultilineEntry returns the whole of a zap error whose message spans several lines, given its first line and the output after
// it. Any other line is returned unchanged.
func joinMultilineEntry(line string, following []byte) string {
	if strings.Contains(line, "\t{") || !strings.Contains(line, "\t") || !slices.Contains(errorLevels, strings.ToLower(parseRecord(ansiColor.ReplaceAllString(line, "")).level)) {
		return line
	}
	entry := line
	for next := range bytes.Lines(following) {
		if parseRecord(ansiColor.ReplaceAllString(string(next), "")).level != "" {
			break
		}
		if entry += " " + string(bytes.TrimSpace(next)); bytes.Contains(next, []byte("\t{")) {
			return entry
		}
	}
	return line
}

func parseRecord(line string) logRecord {
	if fields := jsonFields(line); fields != nil {
		return recordOf(fields)
	}
	if header := klogHeader.FindStringSubmatch(line); header != nil {
		return textRecord(header[1], line[len(header[0]):])
	}
	if first := keyValuePair.FindStringIndex(line); first != nil && first[0] == 0 {
		return recordOf(keyValuePairsIn(line))
	}
	if found := levelWord.FindStringSubmatch(line[:min(len(line), maxLevelOffset)]); found != nil {
		_, text, _ := strings.Cut(line, found[0])
		return textRecord(found[1]+found[2], text)
	}
	return logRecord{}
}

func recordOf(fields map[string]string) logRecord {
	level := cmp.Or(fields["level"], fields["severity"], fields["lvl"], fields["levelname"], fields["log.level"])
	if _, verbose := fields["v"]; level == "" && !verbose && fields["err"] != "" { // Kubernetes' JSON log format has no level: an error has "err" and no "v"
		level = "error"
	}
	return logRecord{level, cmp.Or(fields["msg"], fields["message"]), fields}
}

// textRecord parses the text after a log line's level: a message, and perhaps fields as JSON or as key=value pairs.
func textRecord(level, text string) logRecord {
	if at := strings.LastIndex(text, "\t{"); at >= 0 {
		if fields := jsonFields(text[at+1:]); fields != nil {
			return logRecord{level, text[strings.LastIndexByte(text[:at], '\t')+1 : at], fields}
		}
	}
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		message, _ := strconv.Unquote(quoted)
		return logRecord{level, message, keyValuePairsIn(text[len(quoted):])}
	}
	return logRecord{level: level, message: strings.TrimSpace(text)}
}

func jsonFields(text string) map[string]string {
	var values map[string]json.RawMessage
	if !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &values) != nil {
		return nil
	}
	fields := map[string]string{}
	for name, raw := range values {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		fields[name] = value
	}
	return fields
}

func keyValuePairsIn(text string) map[string]string {
	fields := map[string]string{}
	for _, pair := range keyValuePair.FindAllStringSubmatch(text, -1) {
		if fields[pair[1]] = pair[2]; strings.HasPrefix(pair[2], `"`) {
			fields[pair[1]], _ = strconv.Unquote(pair[2])
		}
	}
	return fields
}
