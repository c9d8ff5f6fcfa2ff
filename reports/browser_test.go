package reports

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
)

// findChromium returns the path of Chromium. If none is installed, it skips the test, or fails it in a conformance run.
func findChromium(t *testing.T) string {
	for _, name := range []string{"google-chrome", "chromium", "chromium-browser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("KUBESETTLE_CONFORMANCE") == "1" {
		t.Fatal("a conformance run needs chromium or google-chrome on PATH")
	}
	t.Skip("needs chromium or google-chrome on PATH")
	return ""
}

// TestLivePageInABrowser opens testdata/browser.html in headless Chromium. That page clicks through the HTML reports and prints
// what it sees, which is compared with a golden file.
func TestLivePageInABrowser(t *testing.T) {
	chromium, dir := findChromium(t), t.TempDir()
	for name, page := range map[string]report{"long": recreateResult(3334), "suite": exampleSuite(), "hostile": filledSuite(hostileText)} {
		must(t, writeFile(page, filepath.Join(dir, name+".html"), HTML))
	}
	driver, err := os.ReadFile("testdata/browser.html")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "browser.html"), driver, fileMode))

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// Chromium's own sandbox cannot start in most CI containers.
	output, err := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--allow-file-access-from-files",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+t.TempDir(),
		"--dump-dom", "file://"+filepath.Join(dir, "browser.html")).Output()
	must(t, err)
	page, err := html.Parse(strings.NewReader(string(output)))
	must(t, err)
	var seen strings.Builder
	for node := range page.Descendants() {
		if node.Type == html.TextNode && node.Parent.Data == "pre" {
			seen.WriteString(node.Data)
		}
	}
	golden(t, "browser.txt", seen.String())
}
