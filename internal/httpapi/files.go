package httpapi

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/danielgtaylor/huma/v2"

	"github.com/numinous-sandbox/numinous/api"
)

// maxWriteBody leaves room for the largest piece in base64.
const maxWriteBody = 64 << 20

func (r routes) files() {
	type fileInput struct {
		ID string `path:"id"`
		api.FileQuery
	}
	read := op("GET /sandboxes/{id}/files", "read-file", "Read a file as JSON")
	read.Responses = map[string]*huma.Response{"200": jsonResponse[api.FileContent](r, "The file.")}
	stream(r, read, "application/json", func(ctx context.Context, in *fileInput) (download, error) {
		file, err := r.Files.Download(ctx, org(ctx), in.ID, in.FileQuery)
		if err != nil {
			return download{}, err
		}
		return download{ReadCloser: asFileContent(in.Path, file)}, nil
	})
	stream(r, op("GET /sandboxes/{id}/files/raw", "download-file", "Download a file"), typeBytes,
		func(ctx context.Context, in *fileInput) (download, error) {
			file, err := r.Files.Download(ctx, org(ctx), in.ID, in.FileQuery)
			return download{ReadCloser: file}, err
		})
	stream(r, op("GET /sandboxes/{id}/files/archive", "download-archive", "Download a directory as a tar"), typeTar,
		func(ctx context.Context, in *fileInput) (download, error) {
			tar, err := r.Files.DownloadArchive(ctx, org(ctx), in.ID, in.FileQuery)
			return download{ReadCloser: tar}, err
		})

	answer(r, withMaxBody(op("PUT /sandboxes/{id}/files", "write-file", "Write a file, or a piece of one, from JSON"), maxWriteBody),
		func(ctx context.Context, in *idAnd[api.WriteFile]) (*api.FileWritten, error) {
			return r.Files.Write(ctx, org(ctx), in.ID, in.Body)
		})
	type uploadInput struct {
		ID string `path:"id"`
		api.UploadQuery
		Upload
	}
	answer(r, withUpload(op("PUT /sandboxes/{id}/files/raw", "upload-file", "Upload a file"), typeBytes),
		func(ctx context.Context, in *uploadInput) (*api.FileWritten, error) {
			return r.Files.Upload(ctx, org(ctx), in.ID, in.UploadQuery, in)
		})
	type archiveInput struct {
		ID string `path:"id"`
		api.FileQuery
		Upload
	}
	answer(r, withUpload(op("PUT /sandboxes/{id}/files/archive", "upload-archive", "Unpack a tar into a directory"), typeTar),
		func(ctx context.Context, in *archiveInput) (*api.FileWritten, error) {
			return r.Files.UploadArchive(ctx, org(ctx), in.ID, in.FileQuery, in)
		})
}

// asFileContent encodes a file as an api.FileContent without holding it in
// memory. It takes over the closing of the file.
func asFileContent(path string, file io.ReadCloser) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		defer file.Close()
		buffered := bufio.NewWriterSize(w, 64<<10) // the encoder writes 1 KiB at a time
		w.CloseWithError(errors.Join(writeFileContent(buffered, path, file), buffered.Flush()))
	}()
	return r
}

func writeFileContent(w io.Writer, path string, file io.Reader) error {
	quoted, err := json.Marshal(path)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `{"path":%s,"content_b64":"`, quoted); err != nil {
		return err
	}
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	_, err = io.Copy(encoder, file)
	if err := errors.Join(err, encoder.Close()); err != nil {
		return err
	}
	_, err = io.WriteString(w, "\"}\n")
	return err
}
