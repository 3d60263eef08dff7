package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"io/fs"
	"time"
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// stamp is the time of every file in an archive.
var stamp = time.Date(2000, 1, 1, 12, 0, 0, 0, time.UTC)

// pack returns an archive of the platform's usual kind, with the files in a folder of its own name.
func (p platform) pack(name string, files []file) (file, error) {
	folder, extension, write := name+"-"+p.os+"-"+p.arch, ".tar.gz", writeTar
	if p.os == "windows" {
		extension, write = ".zip", writeZip
	}
	var archive bytes.Buffer
	err := write(&archive, folder, files)
	return file{folder + extension, 0o666, archive.Bytes()}, err
}

func writeTar(out io.Writer, folder string, files []file) error {
	packed := gzip.NewWriter(out)
	w := tar.NewWriter(packed)
	for _, f := range files {
		err := w.WriteHeader(&tar.Header{Name: folder + "/" + f.name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: stamp})
		if err == nil {
			_, err = w.Write(f.data)
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(w.Close(), packed.Close())
}

func writeZip(out io.Writer, folder string, files []file) error {
	w := zip.NewWriter(out)
	for _, f := range files {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: folder + "/" + f.name, Method: zip.Deflate, Modified: stamp})
		if err == nil {
			_, err = entry.Write(f.data)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
