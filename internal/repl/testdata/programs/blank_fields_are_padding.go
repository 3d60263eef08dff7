package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
)

type header struct {
	Kind uint8
	_    [2]byte
	_    uint8
	Size uint32
}

type node struct {
	_    int
	_    *node
	pair struct {
		_    bool
		next *node
	}
}

func main() {
	var h header
	err := binary.Read(bytes.NewReader([]byte{1, 2, 3, 4, 5, 0, 0, 0}), binary.LittleEndian, &h)
	want := header{Kind: 1, Size: 5}
	fmt.Println(err, h == want, reflect.DeepEqual(h, want), map[header]int{want: 7}[h])
	fmt.Println(binary.Append(nil, binary.BigEndian, h))
	text, _ := json.Marshal(h)
	fmt.Printf("%v %+v %#v %s\n", h, h, h, text)

	var n node
	n.pair.next = &n
	fmt.Println(n.pair.next.pair.next == &n, node{})
}
