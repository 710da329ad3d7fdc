package saltapi

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// wantsPage reports whether a browser has been sent to the address, rather than a script.
func (c *call) wantsPage() bool {
	return c.r.Method == http.MethodGet && strings.HasPrefix(strings.ToLower(c.r.Header.Get("Accept")), "text/html")
}

func (h *Handler) app(c *call) error {
	return c.file(os.DirFS(filepath.Dir(h.cfg.App)), filepath.Base(h.cfg.App))
}

func (h *Handler) static(c *call) error { return c.file(h.cfg.Static, c.r.PathValue("name")) }

// file serves only regular files, and none that is hidden, as a folder of pages is often a git checkout.
func (c *call) file(folder fs.FS, name string) error {
	missing := httpError(http.StatusNotFound, "no such file")
	info, err := fs.Stat(folder, name)
	if err != nil || !info.Mode().IsRegular() || strings.Contains("/"+name, "/.") {
		return missing
	}
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content, ok := file.(io.ReadSeeker)
	if !ok {
		return missing
	}
	c.status = http.StatusOK
	c.w.Header().Set("Cache-Control", "no-cache")
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(ioTimeout + time.Duration(info.Size()>>16)*time.Second))
	http.ServeContent(c.w, c.r, name, info.ModTime(), content)
	return nil
}
