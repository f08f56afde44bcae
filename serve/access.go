package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// refuseWebPages goes by the headers that a browser adds, and that no script can remove.
func refuseWebPages(r *http.Request) error {
	if site := r.Header.Get("Sec-Fetch-Site"); r.Header["Origin"] != nil || r.Referer() != "" || site != "" && site != "none" {
		return refusef(http.StatusForbidden, "a web page may not call this server; call it from the page's own backend")
	}
	return nil
}

func (c *Config) authorize(r *http.Request) error {
	if c.Token != "" {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(c.Token)) // so that not even the length shows
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(given[:], wanted[:]) == 0 {
			return refusef(http.StatusUnauthorized, `this server needs its token, in the header "Authorization: Bearer TOKEN"`)
		}
		return nil
	}
	local, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if c.NoToken || !overTCP {
		return nil
	}
	// Any other name may be a web site's, which its owner has pointed at this machine.
	host := (&url.URL{Host: r.Host}).Hostname()
	if !local.IP.IsLoopback() || !strings.EqualFold(host, "localhost") && net.ParseIP(host) == nil {
		return refusef(http.StatusForbidden, "this server has no token, so it answers only at localhost; "+
			"for other names and addresses, start it with a token or with --no-token")
	}
	return nil
}
