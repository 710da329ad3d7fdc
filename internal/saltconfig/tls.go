package saltconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/payload"
)

// ServerTLS returns the ssl option for a listener, or nil if it is off. As in
// Salt 3008, peers need a certificate unless cert_reqs says otherwise.
func (c *Config) ServerTLS() *tls.Config {
	ssl, config := c.tls()
	if config == nil {
		return nil
	}
	if !ssl.Has("certfile") {
		ssl.Errorf("certfile", "a server needs a certificate")
	}
	config.ClientCAs, config.ClientAuth = ssl.authorities(), ssl.certReqs()
	return config
}

// ClientTLS returns the ssl option for dialing, or nil if it is off. The caller sets ServerName.
func (c *Config) ClientTLS() *tls.Config {
	ssl, config := c.tls()
	if config != nil {
		config.RootCAs, config.InsecureSkipVerify = ssl.authorities(), ssl.certReqs() == tls.NoClientCert
	}
	return config
}

func (c *Config) tls() (*Config, *tls.Config) {
	raw := c.Raw("ssl")
	if raw.Kind() != payload.KindMap && !raw.Truthy() {
		return nil, nil
	}
	ssl := &Config{shared: c.shared, path: []string{"ssl"}}
	if raw.Kind() != payload.KindBool {
		ssl = c.Sub("ssl")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if certfile := ssl.String("certfile", ""); certfile != "" {
		cert, certErr := textfile.Read(certfile)
		key, keyErr := textfile.Read(cmp.Or(ssl.String("keyfile", ""), certfile))
		pair, err := tls.X509KeyPair(cert, key)
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			ssl.Errorf("certfile", "%w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	versions := []string{"PROTOCOL_TLS", "PROTOCOL_SSLv23", "PROTOCOL_TLS_CLIENT", "PROTOCOL_TLS_SERVER", "PROTOCOL_TLSv1_2"}
	if version := ssl.String("ssl_version", versions[0]); !slices.Contains(versions, version) {
		ssl.Errorf("ssl_version", "%s is not supported: TLS 1.2 is the oldest version", version)
	}
	for _, name := range []string{"ciphers", "verify_flags"} {
		if ssl.Raw(name).Truthy() {
			ssl.Unsupported(name, "Go's TLS takes no OpenSSL settings")
		}
	}
	return ssl, config
}

func (c *Config) certReqs() tls.ClientAuthType {
	switch value := c.String("cert_reqs", "CERT_REQUIRED"); value {
	case "CERT_NONE":
		return tls.NoClientCert
	case "CERT_OPTIONAL":
		return tls.VerifyClientCertIfGiven
	case "CERT_REQUIRED":
	default:
		c.Errorf("cert_reqs", "want CERT_NONE, CERT_OPTIONAL or CERT_REQUIRED, found %q", value)
	}
	return tls.RequireAndVerifyClientCert
}

// authorities returns the named certificates, or nil for those of the system.
func (c *Config) authorities() *x509.CertPool {
	if !c.Has("ca_certs") && !c.Has("verify_locations") {
		return nil
	}
	pool := x509.NewCertPool()
	addFile := func(name, file string) {
		if text, err := textfile.Read(file); err != nil {
			c.Errorf(name, "%w", err)
		} else if !pool.AppendCertsFromPEM(text) {
			c.Errorf(name, "%s holds no PEM certificate", file)
		}
	}
	if c.Has("ca_certs") {
		addFile("ca_certs", c.String("ca_certs", ""))
	}
	const name = "verify_locations"
	for item := range c.Raw(name).Items() {
		if file, ok := item.Text(); ok {
			addFile(name, file)
		}
		for key, raw := range item.Fields() {
			switch kind, value := strings.ToLower(keyName(key)), keyName(raw); kind {
			case "cafile":
				addFile(name, value)
			case "capath":
				files, err := Glob(filepath.Join(value, "*.[0-9]")) // OpenSSL reads only the hashed names
				if err != nil {
					c.Errorf(name, "%w", err)
				}
				for _, file := range files {
					addFile(name, file)
				}
			default:
				if kind != "cadata" || !pool.AppendCertsFromPEM([]byte(value)) {
					c.Errorf(name, "want cafile, capath, or cadata with a PEM certificate")
				}
			}
		}
	}
	return pool
}
