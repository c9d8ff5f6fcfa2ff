package redact

import (
	"bytes"
	"hash/crc32"
	"strings"
	"unicode/utf8"
)

const (
	// A random-looking secret shorter than maxPasswordLength is treated as a password. Any fragmentLength bytes of it in a row are
	// hidden too, in case a message shows only part of it.
	maxPasswordLength, fragmentLength = 64, 8
	// A long random secret, such as a private key, is cut into pieces of keyPieceLength bytes. Each piece is hidden wherever it
	// appears.
	keyPieceLength = 12
	// A secret value longer than chunkSize is split into chunks, and each chunk is scanned separately for text to hide. When the value
	// changes, only the changed chunks need to be scanned again.
	chunkSize = 16 << 10
	// Scanning huge Secrets for text to hide is slow, so there is a budget. Once largeBudget bytes of large values have been scanned, each
	// further large value has only its first chunksOverBudget new chunks scanned.
	largeBudget, chunksOverBudget = 16 << 20, 3
	// maxNesting is how many layers of encoding, such as base64 within base64, are decoded.
	maxNesting = 3
)

// valueIndexer splits one secret value into the parts that must be hidden, and indexes them.
type valueIndexer struct {
	*Secrets
	large bool
	depth int
}

func (s *Secrets) learnValue(level sensitivity, value string) {
	if len(value) <= chunkSize {
		if s.hidden.passwords.add(hash(value) + uint64(level) + 1) {
			valueIndexer{Secrets: s}.addValue(level, value)
		}
		return
	}
	for learnt := 0; value != "" && (s.largeBytes < largeBudget || learnt < chunksOverBudget); {
		chunk := firstChunk(value)
		if value = value[len(chunk):]; s.hidden.largeValues.add(hash(chunk)) {
			valueIndexer{Secrets: s, large: true}.addValue(unknown, chunk)
			s.largeBytes += len(chunk)
			learnt++
		}
	}
}

// firstChunk returns the first chunk of a large value, of up to chunkSize bytes. The chunk ends at a line chosen by its checksum, and not
// at a fixed offset. So if text is inserted into the value, the later chunks stay the same and need not be indexed again.
func firstChunk(value string) string {
	value, end := value[:min(len(value), chunkSize)], 0
	for line := range bytes.Lines([]byte(value)) {
		if end > 0 && line[len(line)-1] != '\n' {
			break
		}
		if end += len(line); end > chunkSize/16 && crc32.ChecksumIEEE(line)%64 == 0 {
			break
		}
	}
	return value[:end]
}

// addValue marks a secret value to be hidden, and also its parts: lines, values of settings, passwords in URLs, and random strings.
func (l valueIndexer) addValue(level sensitivity, value string) {
	if !utf8.ValidString(value) {
		l.hidden.add(&l.hidden.largeValues, value, maxPieceLength)
		return
	}
	value = strings.TrimSpace(value)
	if !strings.Contains(value, "\n") {
		l.addWhole(level, value)
	} else {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); !isStructure(line) && len(assignments(line)) == 0 {
				l.addWhole(level, line)
			}
		}
	}
	for _, a := range assignments(value) {
		// The secret may be a whole configuration file. Hide the value of one of its settings only if the setting's name suggests a
		// credential, or the value looks random.
		level := sensitivityOf(a.name)
		if level != unknown || !isWordsAndNumbers(value[a.from:a.to]) {
			l.addPart(level, value[a.from:a.to])
		}
		// An unquoted password may hold spaces and commas, so hide the whole rest of the line too.
		if rest, _, _ := strings.Cut(value[a.from:min(a.from+maxPasswordLength, len(value))], "\n"); !a.quoted && level >= maybeCredential {
			l.addWhole(credential, strings.TrimSpace(rest))
		}
	}
	for _, at := range findURLPasswords(value) {
		l.addPart(credential, value[at.from:at.to])
	}
	for line := range strings.Lines(value) {
		l.addLine(level, strings.TrimSpace(line))
	}
	for _, at := range alphabetRuns(value, isBase64, maxAbbreviation+1) {
		if run := value[at.from:at.to]; !strings.HasSuffix(value[:at.from], "sha256:") && hasRandomWord(run) {
			l.addRandomRun(run, level)
		}
	}
}

// isStructure reports whether a line of a configuration file holds no value: it is empty, a comment, or a header such as "[database]"
// or "-----BEGIN".
func isStructure(line string) bool {
	return line == "" || strings.HasPrefix(line, "-----") || strings.HasPrefix(line, "# ") || strings.ContainsAny(line[:1], "[<") || strings.ContainsAny(line[len(line)-1:], ":{[")
}

// addLine finds passwords in a line that is not written as name=value or name: value, such as a line of .pgpass or .netrc, and marks them
// to be hidden.
func (l valueIndexer) addLine(level sensitivity, line string) {
	const pgpassFields = 5
	if len(line) > 4*maxPasswordLength {
		return
	}
	// Take the password from "user:password", or from a .pgpass line: "host:port:database:user:password".
	if fields := strings.Split(line, ":"); len(fields) == pgpassFields || len(fields) == 2 && level >= maybeCredential {
		if last := fields[len(fields)-1]; !strings.ContainsAny(line, "/\" ") {
			l.addWhole(credential, last)
		}
	}
	// Take the word after a name such as "password". That covers <password>value</password>, .netrc and redis.conf.
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t<>\"'", r) })
	for i := 1; i < len(words); i++ {
		if name := words[i-1]; line[0] != '#' && isLetter(name[0]) && isLetter(name[len(name)-1]) && sensitivityOf(name) == credential && !strings.ContainsAny(name, "=:") {
			l.addWhole(credential, words[i])
		}
	}
}

// addPart marks a part of a secret value to be hidden in two forms: as it is written, and with its escape sequences decoded.
func (l valueIndexer) addPart(level sensitivity, part string) {
	l.addWhole(level, part)
	if plain, _ := unescape(part); plain != part && l.depth < maxNesting {
		l.depth++
		l.addValue(level, plain)
	}
}

// addWhole marks a value to be hidden, without splitting it into parts. It skips harmless values, such as a host name or "true". level says
// how strongly the value's key suggests a credential: "password" does, and "host" does not.
func (l valueIndexer) addWhole(level sensitivity, value string) {
	const shortWord = 8
	plain, oneWord := isWordsAndNumbers(value), !strings.ContainsFunc(value, isSeparator)
	set := &l.hidden.passwords
	if level < maybeCredential && (l.large || len(value) > maxPasswordLength) {
		set = &l.hidden.largeValues
	}
	switch {
	case len(value) < minSecretLength, isKeyword(value), level == descriptive && (plain || strings.ContainsAny(value, "/.") || len(value) <= maxAbbreviation):
		return
	case (plain || level <= unknown) && l.public.has(hashFolded(value)):
		return
	case level == unknown && (len(value) <= maxAbbreviation || plain && oneWord && !isDigit(value[0])):
		return
	case len(value) <= maxAbbreviation, plain && oneWord && len(value) <= shortWord, plain && level == unknown && len(value) <= maxPieceLength:
		// A short or ordinary value could turn up inside other text by chance, so hide it only where it is a whole word.
		set = &l.hidden.wholeWords
	}
	l.hidden.add(set, value, maxPieceLength)
}

// addRandomRun marks a random-looking string of base64 characters to be hidden, even where a message shows only a fragment of it.
func (l valueIndexer) addRandomRun(run string, level sensitivity) {
	switch {
	case level == descriptive && l.public.has(hashFolded(run)):
		return
	case len(run) >= maxPasswordLength || l.large:
		l.hidden.add(&l.hidden.largeValues, run, keyPieceLength)
	default:
		for word := range strings.FieldsFuncSeq(run, isSeparator) {
			if looksRandom(word) && !l.public.has(hashFolded(word)) {
				l.hidden.add(&l.hidden.passwords, word, maxPieceLength)
			}
		}
		for from := 0; from+fragmentLength <= len(run); from++ {
			if part := run[from:][:fragmentLength]; hasRandomWord(part) && !l.public.has(hashFolded(run)) {
				l.hidden.add(&l.hidden.passwords, part, fragmentLength)
			}
		}
	}
	// The base64 text may encode a credential, as the "auth" field of a Docker configuration encodes "user:password". Index that too.
	if decoded := decodeBase64(run); l.depth < maxNesting && len(decoded) >= fragmentLength && isText(decoded) {
		l.depth++
		l.addValue(maybeCredential, decoded)
	}
}

func isText(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r == utf8.RuneError || r < ' ' && r != '\n' && r != '\r' && r != '\t' })
}

func isKeyword(value string) bool {
	switch lowerASCII(value[:min(len(value), len("disabled")+1)]) {
	case "true", "false", "null", "none", "enabled", "disabled":
		return true
	}
	return false
}
