package sentry

// exposeCPU has nothing to do: systrap traps no question about this processor.
func exposeCPU() error { return nil }
