package redact

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// sensitivity is what the name of a key, field, variable or flag says about its value.
type sensitivity int

const (
	descriptive     sensitivity = iota // a name of something harmless, such as host, username or secretName
	unknown                            // a name that says nothing either way, such as config
	maybeCredential                    // a name such as key or secret: a credential in a Secret, but often a reference elsewhere
	credential                         // a name that always means a credential, such as password or apiKey
)

var (
	descriptiveWords = wordSet("account addr address app at audience backend bucket class cluster controller database db dbname dir directory domain driver email enabled " +
		"endpoint engine env environment file folder format host hostname image kind label level login method mode name namespace namespaces ns " +
		"path policy port protocol provider ref region registry repository role schema scheme selector server service sslmode tag time timeout ttl type " +
		"configmap deployment instance issuer map owner project queue source table target tenant topic uri url user username version vhost zone")
	// ownerWords are the words that, at the end of a name, only say whose credential it is. PASSWORD_DB still holds a password, so "db" is
	// listed. PASSWORD_FILE holds a path, so "file" is not.
	ownerWords = wordSet("account app backend cluster controller database db deployment env environment instance login owner project queue " +
		"region registry repository role server service target tenant user zone")
	maybeCredentialWords = wordSet("auth authorization code cookie cred credential credentials creds key keys license pass pin pw pwd salt secret secrets seed")
	passwordWords        = wordSet("pass pw pwd secret")
	// A name that ends in one of credentialEndings names a credential. No separator is needed before the ending, as in PGPASSWORD.
	credentialEndings = []string{"password", "passwd", "passphrase", "token", "apikey", "accesskey", "privatekey", "clientsecret", "requirepass"}
)

func wordSet(words string) sets.Set[string] { return sets.New(strings.Fields(words)...) }

func sensitivityOf(name string) sensitivity {
	return sensitivityOfWords(splitWords(name))
}

func sensitivityOfWords(words []string) sensitivity {
	if len(words) == 0 {
		return unknown
	}
	last, joined := words[len(words)-1], strings.Join(words, "")
	if before := words[:len(words)-1]; ownerWords.Has(last) && len(before) > 0 {
		// The last word only says whose value this is, as DB does in PASSWORD_DB. So go by the earlier words, if they clearly name a
		// credential. "Auth" and "key" are too vague: AUTH_USER holds a user name, and keyServer an address.
		if level := sensitivityOfWords(before); level == credential || passwordWords.Has(before[len(before)-1]) {
			return level
		}
	}
	if descriptiveWords.Has(last) {
		return descriptive
	}
	level := unknown
	for _, ending := range credentialEndings {
		if strings.HasSuffix(joined, ending) {
			return credential
		} else if strings.Contains(joined, ending) {
			level = maybeCredential
		}
	}
	if len(words) > 1 && (last == "pass" || last == "pwd") {
		return credential
	}
	if maybeCredentialWords.HasAny(words...) {
		return maybeCredential
	}
	return level
}

// splitWords splits DB_PASSWORD, db-password and dbPassword alike, in lower case.
func splitWords(name string) (words []string) {
	folded, start := lowerASCII(name), 0
	for i := 0; i <= len(name); i++ {
		ends := i == len(name) || !isLetter(name[i])
		if ends || i > 0 && isUpper(name[i]) && isLower(name[i-1]) {
			if i > start {
				words = append(words, folded[start:i])
			}
			if start = i; ends {
				start++
			}
		}
	}
	return words
}

const (
	// A mix of letters and digits up to maxAbbreviation long, such as k8s or amd64, counts as an ordinary word and not as random.
	maxAbbreviation = 5
	// A word or number longer than maxWord counts as random, and so may be a secret.
	maxWord = 15
)

// isWordsAndNumbers reports whether a value is made of words and numbers, as names, hosts and paths are.
func isWordsAndNumbers(value string) bool {
	return !hasRandomWord(value) && !strings.ContainsFunc(value, func(r rune) bool {
		return isSeparator(r) && !strings.ContainsRune(" -_./:,=", r)
	})
}

func hasRandomWord(value string) bool {
	for word := range strings.FieldsFuncSeq(value, isSeparator) {
		if looksRandom(word) {
			return true
		}
	}
	return false
}

// looksRandom reports whether a run of letters and digits is neither a number, a word nor words in camel case.
func looksRandom(run string) bool {
	if len(run) <= maxAbbreviation {
		return false
	}
	wordLength := 0
	for i := range len(run) {
		if isDigit(run[i]) != isDigit(run[0]) {
			return true
		}
		if i > 0 && isUpper(run[i]) && isLower(run[i-1]) {
			if wordLength < 3 {
				return true
			}
			wordLength = 0
		}
		if wordLength++; wordLength > maxWord {
			return true
		}
	}
	return false
}

func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isSeparator(r rune) bool    { return r > 'z' || !isAlphanumeric(byte(r)) }

// lowerASCII lowers ASCII letters, and leaves every byte at its offset.
func lowerASCII(text string) string {
	folded := []byte(text)
	for i, c := range folded {
		if isUpper(c) {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}
