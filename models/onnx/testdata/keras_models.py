"""Converts small Keras models with tf2onnx, and records ONNX Runtime's answers at several sizes. Usage: keras_models.py FOLDER [OPSET...]

It needs tensorflow-cpu, tf-keras and tf2onnx. With no opset it writes one file of each model, as the folder keras has them.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from cases import Values, save

os.environ["TF_USE_LEGACY_KERAS"] = "1"
tf, keras, tf2onnx = (import_module(name) for name in ("tensorflow", "tf_keras", "tf2onnx"))
layers = keras.layers
random = np.random.default_rng(0)
Case = tuple[Any, list[Values]]


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def images() -> list[Values]:
    return [{"x": normal(batch, height, width, 3)} for batch, height, width in ((1, 8, 8), (2, 11, 6), (1, 5, 13))]


def series() -> list[Values]:
    return [{"x": normal(batch, length, 3)} for batch, length in ((1, 1), (3, 7), (2, 4))]


def tokens(holes: bool = False) -> list[Values]:
    """Pads rows at their ends with 0, and with holes also within."""
    runs: list[Values] = []
    for batch, length in ((1, 2), (3, 7), (2, 5)):
        ids = random.integers(1, 12, (batch, length), np.int32)
        ids[1:, -2:] = 0
        if holes:
            ids[-1, 0] = ids[0, length // 2] = 0
        runs.append({"x": ids})
    return runs


def convolutional() -> Case:
    x = keras.Input((None, None, 3), name="x")
    y = layers.ReLU(6.0)(layers.BatchNormalization()(layers.Conv2D(4, 3, 2, "same", use_bias=False)(layers.Rescaling(0.5, -0.1)(x))))
    z = layers.BatchNormalization()(layers.Activation("swish")(layers.SeparableConv2D(4, 3, padding="same")(y)))
    y = layers.MaxPool2D(3, 2, "same")(y + z * layers.Dense(4, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(z)))
    y = layers.Concatenate()([y, layers.AveragePooling2D(2, 1, "same")(y)])
    return keras.Model(x, [y, layers.Dense(3, "softmax")(layers.GlobalMaxPooling2D()(y))]), images()


def upsampling() -> Case:
    x = keras.Input((None, None, 3), name="x")
    y = layers.PReLU(shared_axes=[1, 2])(layers.DepthwiseConv2D(3, 2, depth_multiplier=2)(layers.ZeroPadding2D(((0, 1), (1, 0)))(x)))
    y = layers.Conv2D(2, 2, padding="same", dilation_rate=2, activation="elu")(y)
    larger = [layers.Conv2DTranspose(2, 3, 2, "same")(y), layers.UpSampling2D()(y), layers.UpSampling2D(interpolation="bilinear")(y)]
    return keras.Model(x, layers.Cropping2D(((1, 0), (0, 1)))(layers.Add()(larger))), images()


def recurrent() -> Case:
    x = keras.Input((None, 3), name="x")
    y = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Conv1D(3, 2, padding="causal")(x))
    y, state = layers.GRU(3, return_sequences=True, return_state=True)(y)
    return keras.Model(x, [y, layers.SimpleRNN(3, go_backwards=True)(y, initial_state=state)]), series()


def masked_lstm() -> Case:
    x = keras.Input((None,), dtype="int32", name="x")
    return keras.Model(x, layers.LSTM(3, return_sequences=True, return_state=True)(layers.Embedding(12, 3, mask_zero=True)(x))), tokens()


def masked_gru() -> Case:
    x = keras.Input((None,), dtype="int32", name="x")
    y = layers.Bidirectional(layers.GRU(2, return_sequences=True))(layers.Embedding(12, 3, mask_zero=True)(x))
    return keras.Model(x, [y, layers.GlobalAveragePooling1D()(y)]), tokens(holes=True)


def attention() -> Case:
    x = keras.Input((None,), dtype="int32", name="x")
    y = layers.Embedding(12, 4, mask_zero=True)(x)
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 3)(y, y, use_causal_mask=True))
    y = keras.activations.gelu(layers.Dense(4)(y), approximate=True)  # the exact one becomes an Erfc, which ONNX lacks
    return keras.Model(x, layers.Attention(use_scale=True)([y, y])), tokens()


def loop() -> Case:
    def decay(x: Any) -> Any:
        """Goes on until the data or the rows end it."""

        def step(i: Any, h: Any, seen: Any) -> Any:
            h = tf.cond(tf.reduce_sum(h) > 0, lambda: tf.tanh(h + x[:, i]), lambda: x[:, i] - 0.5 * h)
            return i + 1, h, seen.write(i, h)

        start = (0, x[:, 0], tf.TensorArray(tf.float32, tf.shape(x)[1]))
        _, _, seen = tf.while_loop(lambda i, *_: i < tf.shape(x)[1], step, start)
        halvings, rest = tf.while_loop(lambda _, y: tf.reduce_max(tf.abs(y)) > 0.1, lambda n, y: (n + 1, y / 2), (0, x))
        return seen.stack(), halvings, rest

    x = keras.Input((None, 3), name="x")
    return keras.Model(x, layers.Lambda(decay)(layers.Dense(3)(x))), series()


def convert(case: Callable[[], Case], path: Path, opset: int) -> None:
    keras.backend.clear_session()
    model, runs = case()
    for weight in model.weights:
        values = 0.6 * normal(*weight.shape)
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    converted, _ = tf2onnx.convert.from_keras(model, [tf.TensorSpec(model.input.shape, model.input.dtype, "x")], opset=opset)
    onnx.helper.strip_doc_string(converted)
    save(path, converted, runs)


if __name__ == "__main__":
    folder, opsets = Path(sys.argv[1]), [int(opset) for opset in sys.argv[2:]]
    for case in (convolutional, upsampling, recurrent, masked_lstm, masked_gru, attention, loop):
        for opset in opsets or [15]:
            convert(case, folder / f"{case.__name__}{opset if opsets else ''}.onnx", opset)
