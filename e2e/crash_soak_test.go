//go:build soak

package e2e

func init() { crashSeeds = 100 }
