package server

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/control/orgs"
)

// FirstOrg is the name of the org that a server makes at its first start.
const FirstOrg = "default"

// bootstrap makes the first org. A key that it generates is saved where the
// local CLI finds it, and the URL saved with it follows the server if that moves.
func bootstrap(service *orgs.Service, key, url string) error {
	existing, err := service.List()
	if err != nil {
		return err
	}
	if len(existing) > 0 {
		return followMove(service, url)
	}
	if key == "" {
		// Saved before it is valid, so that a crash cannot leave a key that nobody has.
		key = orgs.NewSecret()
		if err := saveKey(api.Credentials{URL: url, Key: key}); err != nil {
			return fmt.Errorf("save the first key: %w; set %s to choose one instead", err, api.EnvKey)
		}
	}
	if _, err := service.Create(FirstOrg, key); err != nil {
		return fmt.Errorf("make the first org, whose key is %s if that is set: %w", api.EnvKey, err)
	}
	return nil
}

func saveKey(c api.Credentials) error {
	path, err := api.CredentialsPath()
	if err != nil {
		return err
	}
	// The file may hold another server's only key.
	if err := os.Rename(path, path+".old"); err == nil {
		slog.Warn("kept the key that was saved before", "path", path+".old")
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.Save(path); err != nil {
		return err
	}
	slog.Info("saved the first key for the numinous CLI", "path", path)
	return nil
}

func followMove(service *orgs.Service, url string) error {
	path, err := api.CredentialsPath()
	if err != nil {
		return nil // with no home, nothing was saved
	}
	saved, err := api.LoadCredentials(path)
	if err != nil || saved.URL == url {
		return nil
	}
	if _, err := service.Authenticate(saved.Key); err != nil {
		return nil // it is another server's
	}
	saved.URL = url
	return saved.Save(path)
}

// localURL returns where clients on this machine reach a listener.
func localURL(addr netip.AddrPort) string {
	ip := addr.Addr().Unmap()
	if ip.IsUnspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return "http://" + netip.AddrPortFrom(ip, addr.Port()).String()
}
