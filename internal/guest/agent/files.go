package agent

import (
	"bufio"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

func (a *Agent) upload(conn *wire.Conn, request *wire.Upload) error {
	err := a.users.as(request.User, func() error {
		if request.Tar {
			return unpack(request.Path, conn.Body())
		}
		return about("write", request.Path, writeFile(request.Path, request.WriteOptions, conn.Body()))
	})
	if err != nil {
		return err
	}
	return conn.Send(&wire.End{})
}

func (a *Agent) download(conn *wire.Conn, request *wire.Download) error {
	send := sendFile
	if request.Tar {
		send = sendTar
	}
	if err := a.users.as(request.User, func() error { return send(conn, request.Path) }); err != nil {
		return err
	}
	return conn.Send(&wire.End{})
}

func sendFile(conn *wire.Conn, path string) error {
	info, err := os.Stat(path)
	if err == nil {
		err = checkRegular(path, info)
	}
	if err != nil {
		return about("read", path, err)
	}
	f, err := openForReading(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := conn.Send(&wire.Opened{Size: info.Size(), Mode: statOf(info).Mode & 0o7777}); err != nil {
		return err
	}
	return copyThrough(make([]byte, min(max(info.Size()+1, 4<<10), wire.MaxChunk)), conn, f)
}

func sendTar(conn *wire.Conn, path string) error {
	w := bufio.NewWriterSize(conn, wire.MaxChunk)
	write, err := archive(path)
	if err != nil {
		return about("read", path, err)
	}
	if err := conn.Send(&wire.Opened{}); err != nil {
		return err
	}
	if err := write(w); err != nil {
		return err
	}
	return w.Flush()
}

// checkRegular refuses what could make a transfer wait, or never end.
func checkRegular(path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return syscall.EISDIR
	case !info.Mode().IsRegular():
		return faultf(wire.Invalid, "%s is a device, pipe or socket; use a command to read or write it", path)
	}
	return nil
}

// forReading does not wait, even if the file has just become a FIFO.
const forReading = syscall.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

func openForReading(path string) (*os.File, error) { return os.OpenFile(path, forReading, 0) }

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// copyThrough copies by way of buf, which io.CopyBuffer alone does not promise:
// a file would bring a smaller buffer of its own, at every call.
func copyThrough(buf []byte, w io.Writer, r io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buf)
	return err
}
