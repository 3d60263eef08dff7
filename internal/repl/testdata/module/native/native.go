package native

import "C"
