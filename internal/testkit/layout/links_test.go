package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	markdownLink = regexp.MustCompile(`\]\(([^):\s]+)\)`) // a colon makes it a URL
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
	pageInSource = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	sourceFile   = regexp.MustCompile(`(\.(go|c|h|py|sh|yaml)|^Makefile|^Dockerfile.*)$`)
)

// anchors returns the fragments that GitHub makes of a page's headings.
func anchors(page []byte) (all []string) {
	for _, match := range heading.FindAllSubmatch(codeBlock.ReplaceAll(page, nil), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(match[1])), ""), " ", "-"))
	}
	return all
}

// linksIn returns a page's links, or the pages that a source file names, as paths from the tree's root.
func linksIn(file string, text []byte) (links []string) {
	if path.Ext(file) != ".md" {
		return pageInSource.FindAllString(string(text), -1)
	}
	for _, match := range markdownLink.FindAllSubmatch(codeSpan.ReplaceAll(codeBlock.ReplaceAll(text, nil), nil), -1) {
		if link := string(match[1]); link[0] == '#' {
			links = append(links, file+link)
		} else {
			links = append(links, path.Join(path.Dir(file), link))
		}
	}
	return links
}

// linkFaults lists the links that lead nowhere, and the pages of the manual that no other page links to.
func linkFaults(t *testing.T, tree fs.FS) (faults []string) {
	var pages []string
	linked := map[string]bool{}
	require.NoError(t, fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		isPage := path.Ext(file) == ".md"
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{"bin", "dist", "runs", "shared"}, file) || file != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case entry.IsDir() || entry.Name() == "links_test.go" || !isPage && !sourceFile.MatchString(entry.Name()):
			return nil
		case isPage && strings.HasPrefix(file, "docs/"):
			pages = append(pages, file)
		}
		text, err := fs.ReadFile(tree, file)
		for _, link := range linksIn(file, text) {
			target, anchor, _ := strings.Cut(link, "#")
			linked[target] = linked[target] || isPage && target != file
			page, _ := fs.ReadFile(tree, target) // a folder has no text
			if _, missing := fs.Stat(tree, target); missing != nil || anchor != "" && !slices.Contains(anchors(page), anchor) {
				faults = append(faults, fmt.Sprintf("%s links to %s, which does not exist", file, link))
			}
		}
		return err
	}))
	for _, page := range pages {
		if !linked[page] {
			faults = append(faults, "no page links to "+page)
		}
	}
	return faults
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	assert.Empty(t, strings.Join(linkFaults(t, os.DirFS("../../..")), "\n"))
}

func TestEachKindOfBrokenLinkIsFound(t *testing.T) {
	assert.Equal(t, []string{
		"README.md links to docs/gone.md, which does not exist",
		"docs/a.md links to docs/a.md#a-comment, which does not exist",
		"main.go links to docs/old.md, which does not exist",
		"no page links to docs/lost.md",
	}, linkFaults(t, fstest.MapFS{
		"README.md":    {Data: []byte("[a](docs/a.md#using---flag) [b](docs/gone.md) [c](https://example.com) `f[int](x)`")},
		"docs/a.md":    {Data: []byte("## Using `--flag`\n```\n# a comment\n```\n[up](../README.md) [down](#a-comment)")},
		"docs/lost.md": {Data: []byte("# Lost\n[here](#lost)")},
		"main.go":      {Data: []byte("// See docs/a.md and docs/old.md.")},
	}))
}
