package datasets_test

import (
	"errors"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
)

func TestATargetOfWordsCallsForLabel(t *testing.T) {
	_, err := datasets.NewTable([]datasets.Record{{"a": 1.5, "y": "big"}, {"a": 2.5, "y": "small"}}, datasets.Target("y"))
	if fault, ok := errors.AsType[*datasets.TableError](err); !ok || fault.Option != "Label" {
		t.Errorf("the error is %v", err)
	}
}
