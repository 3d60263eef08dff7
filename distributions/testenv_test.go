package distributions_test

import _ "github.com/tinyrepl/tinyrepl/internal/testenv" // which keeps tests on the CPU
