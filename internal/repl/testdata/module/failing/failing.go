package failing

var table map[int]int

func init() { table[1] = 1 }
