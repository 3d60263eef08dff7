//go:build ignore

package reflect

func TypeFor[T any]() Type { return TypeOf((*T)(nil)).Elem() }
