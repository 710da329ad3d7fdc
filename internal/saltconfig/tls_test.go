package saltconfig_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/saltconfig"
)

// selfSigned returns a certificate for the name "master", followed by its key.
func selfSigned(t *testing.T) string {
	public, private, errKey := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"master"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	cert, errCert := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errDER := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(errKey, errCert, errDER); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func handshake(t *testing.T, server, client *tls.Config) error {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	done := make(chan error)
	go func() { done <- accepted.(*tls.Conn).Handshake() }()
	client.ServerName = "master"
	return errors.Join(tls.Client(raw, client).Handshake(), <-done)
}

func TestTLS(t *testing.T) {
	good, other := "\ufeff"+selfSigned(t), selfSigned(t)
	const both = "{certfile: $DIR/good, ca_certs: $DIR/good}"
	for _, test := range []struct {
		server, client string
		works          bool
	}{
		{both, both, true},
		{both, "{certfile: $DIR/good, verify_locations: [{cafile: $DIR/good}]}", true},
		{both, "{ca_certs: $DIR/good}", false},
		{both, "{certfile: $DIR/good, ca_certs: $DIR/other}", false},
		{"{certfile: $DIR/good, cert_reqs: CERT_NONE}", "{ca_certs: $DIR/good}", true},
		{"{certfile: $DIR/good, cert_reqs: CERT_NONE}", "{cert_reqs: CERT_NONE}", true},
		{"{certfile: $DIR/good, cert_reqs: CERT_NONE}", "True", false},
	} {
		f := files{"good": good, "other": other, "master": "ssl: " + test.server, "minion": "ssl: " + test.client}
		master, minion := f.load(t, saltconfig.Master), f.load(t, saltconfig.Minion)
		if err := errors.Join(handshake(t, master.ServerTLS(), minion.ClientTLS()), master.Err(), minion.Err()); (err == nil) != test.works {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestBadTLSOptions(t *testing.T) {
	c := files{"master": "ssl: {ca_certs: $DIR/master, cert_reqs: maybe, ciphers: HIGH, ssl_version: PROTOCOL_TLSv1}"}.load(t, saltconfig.Master)
	c.ServerTLS()
	wantError(t, c.Err(), "ssl.certfile", "holds no PEM", "ssl.cert_reqs", "ssl.ciphers", "ssl.ssl_version")
}
