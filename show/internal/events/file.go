// Package events writes TensorBoard's log: a file of records, each an Event of TensorFlow's protocol buffers with its length and checksums.
package events

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"
)

const prefix = "events.out.tfevents."

// Create starts a log in a folder. TensorBoard reads the logs of a folder in order of name, so this one's comes after all that are there.
func Create(folder string) (*os.File, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	stamp := time.Now().Unix()
	for _, entry := range entries {
		var other int64
		if _, err := fmt.Sscanf(entry.Name(), prefix+"%10d", &other); err == nil {
			stamp = max(stamp, other+1)
		}
	}
	for ; ; stamp++ {
		name := fmt.Sprintf("%s%010d.tinyrepl.%d", prefix, stamp, os.Getpid())
		file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !os.IsExist(err) {
			return file, err
		}
	}
}

// record frames an event at a step. Written at once, it leaves a log whole wherever the process is killed.
func record(step int, what message) []byte {
	event := append(message{}.double(1, float64(time.Now().UnixMicro())/1e6).integer(2, step), what...)
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(event)))
	return append(withChecksum(length), withChecksum(event)...)
}

func withChecksum(data []byte) []byte {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(data, (sum>>15|sum<<17)+0xa282ead8)
}
