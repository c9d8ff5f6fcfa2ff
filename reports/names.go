package reports

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

// String gives "Pod shop/tablet-0", leaving out whatever is empty.
func (o Object) String() string {
	name := o.Name
	if o.Namespace != "" {
		name = o.Namespace + "/" + cmp.Or(name, "*")
	}
	return joinNonEmpty(" ", o.Kind, name)
}

// matches reports whether other is the object o. If o's name ends in "*", as for generated names, any name with that prefix
// matches.
func (o Object) matches(other Object) bool {
	if prefix, generated := strings.CutSuffix(o.Name, "*"); generated && strings.HasPrefix(other.Name, prefix) {
		other.Name = o.Name
	}
	return o == other
}

// String gives the writer's Name and then its Controller, as in "shop (web)". If they are equal or one is empty, it gives just one.
func (w Writer) String() string {
	if w.Name == "" || w.Controller == w.Name {
		return w.Controller
	}
	return joinNonEmpty(" ", w.Name, parenthesize(w.Controller))
}

// String gives "file:line", or the file alone if the line is unknown.
func (s Site) String() string {
	if s.File == "" || s.Line <= 0 {
		return s.File
	}
	return s.File + ":" + strconv.Itoa(s.Line)
}

// short is like String, but without the folders, and with the caller if there is one: "apply.go:12 from web.go:40".
func (s Site) short() string {
	if s.File != "" {
		s.File = path.Base(s.File)
	}
	if s.Caller != "" {
		return s.String() + " from " + path.Base(s.Caller)
	}
	return s.String()
}

// String gives "+ path: new", "- path: old" or "~ path: old -> new".
func (c Change) String() string {
	switch {
	case c.Old == "" && c.New == "":
		return "~ " + c.Path
	case c.Old == "":
		return "+ " + c.Path + ": " + c.New
	case c.New == "":
		return "- " + c.Path + ": " + c.Old
	}
	return "~ " + c.Path + ": " + c.Old + " -> " + c.New
}

// String gives the name of what made the change, such as an admission plugin, and then the change.
func (c ServerChange) String() string { return joinNonEmpty(" ", c.By, c.Change.String()) }

// joinNonEmpty is strings.Join of the parts that are not empty.
func joinNonEmpty(separator string, parts ...string) string {
	var out string
	for _, part := range parts {
		if out != "" && part != "" {
			out += separator
		}
		out += part
	}
	return out
}
