"""Prints, as JSON, what TensorBoard's own readers find in a folder: the events under each tag."""

import base64
import json
import sys
from typing import Any

from tensorboard.backend.event_processing import (
    event_accumulator,
    plugin_event_accumulator,
)

log = event_accumulator.EventAccumulator(sys.argv[1], dict.fromkeys(["scalars", "histograms", "images", "tensors"], 0)).Reload()
tags = log.Tags()
found: dict[str, list[dict[str, Any]]] = {}
for tag in tags["scalars"]:
    found[tag] = [{"Step": e.step, "Value": e.value} for e in log.Scalars(tag)]
for tag in tags["histograms"]:
    found[tag] = [{"Step": e.step, "Histogram": vars(e.histogram_value)} for e in log.Histograms(tag)]
for tag in tags["images"]:
    found[tag] = [{"Step": e.step, "Width": e.width, "Height": e.height, "PNG": base64.b64encode(e.encoded_image_string).decode()} for e in log.Images(tag)]
for tag in log.PluginTagToContent("text") if tags["tensors"] else []:
    found[tag] = [{"Step": e.step, "Text": e.tensor_proto.string_val[0].decode()} for e in log.Tensors(tag)]

# The server's reader has rules of its own for a run that resumes.
served = plugin_event_accumulator.EventAccumulator(sys.argv[1], {"tensors": 0}).Reload()
for tag, events in found.items():
    assert [e.step for e in served.Tensors(tag)] == [e["Step"] for e in events], tag
json.dump(found, sys.stdout)
