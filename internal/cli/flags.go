package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// pairs is a repeatable KEY=VALUE flag. Unlike pflag's own, it leaves commas and
// quotes in a value alone.
type pairs map[string]string

func (p *pairs) Set(s string) error {
	key, value, ok := strings.Cut(s, "=")
	if !ok || key == "" {
		return errors.New("want KEY=VALUE")
	}
	if *p == nil {
		*p = pairs{}
	}
	(*p)[key] = value
	return nil
}

func (*pairs) String() string { return "" }
func (*pairs) Type() string   { return "KEY=VALUE" }

// positiveFlag is a number above zero. On the wire a zero asks for the default,
// which is not what someone who types one means.
type positiveFlag[T int | int64 | float64] struct{ value *T }

// positive sets *value to its default and returns the flag that changes it.
func positive[T int | int64 | float64](value *T, byDefault T) positiveFlag[T] {
	*value = byDefault
	return positiveFlag[T]{value}
}

func (f positiveFlag[T]) Set(s string) error {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) || n <= 0 {
		return errors.New("want a number above 0")
	}
	if float64(T(n)) != n {
		return errors.New("want a whole number")
	}
	*f.value = T(n)
	return nil
}

func (f positiveFlag[T]) String() string { return strconv.FormatFloat(float64(*f.value), 'f', -1, 64) }
func (positiveFlag[T]) Type() string     { return "N" }

// instant is a time with its zone.
type instant time.Time

func (t *instant) Set(s string) error {
	parsed, err := time.Parse(time.RFC3339, s)
	if err != nil {
		return errors.New("want a time like 2030-01-31T12:00:00Z")
	}
	*t = instant(parsed)
	return nil
}

func (*instant) String() string { return "" }
func (*instant) Type() string   { return "TIME" }

// ifSet returns value if the flag was given, and otherwise nil.
func ifSet[T any](cmd *cobra.Command, flag string, value *T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

// require makes flags mandatory.
func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // There is no such flag.
		}
	}
}
