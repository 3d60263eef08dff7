package gpu

import _ "github.com/tinyrepl/tinyrepl/internal/testenv" // which keeps tests on the CPU, and verifies each pass
