package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// The environment variables that tell a client where its server is.
const (
	EnvURL = "NUMINOUS_API_URL"
	EnvKey = "NUMINOUS_API_KEY"
)

// Credentials is how a server hands the first key that it generated to clients
// on the same machine. A client sends the key to that URL and to no other.
type Credentials struct {
	URL string `json:"api_url"`
	Key string `json:"api_key"`
}

// CredentialsPath returns where the current user's [Credentials] are kept.
func CredentialsPath() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "numinous", "credentials.json"), nil
}

// LoadCredentials reads the file at path.
func LoadCredentials(path string) (Credentials, error) {
	b, err := os.ReadFile(path)
	if err != nil {
		return Credentials{}, err
	}
	var c Credentials
	if err := json.Unmarshal(b, &c); err != nil {
		return Credentials{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Save replaces the file at path, durably, with one that only its owner can read.
func (c Credentials) Save(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".credentials-*")
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(f).Encode(c), f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
