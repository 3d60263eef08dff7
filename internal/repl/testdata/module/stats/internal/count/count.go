package count

var n = 10

func Next() int {
	n++
	return n
}
