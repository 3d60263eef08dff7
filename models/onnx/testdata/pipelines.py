"""Converts scikit-learn's pipelines with skl2onnx, and records ONNX Runtime's answers for other rows. Usage: pipelines.py FOLDER"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from cases import save
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import (
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

warnings.simplefilter("ignore")
random = np.random.default_rng(0)


def rows(count: int, gaps: bool = False) -> np.ndarray:
    x = random.normal(size=(count, 4)).astype(np.float32)
    x[:, 3] = random.integers(3, size=count)
    x[:, 0][gaps & (random.random(count) < 0.2)] = np.nan
    return x


def add(name: str, model: Any, target: np.ndarray | None, gaps: bool = False) -> None:
    x = features.copy()
    x[::7, 0] = np.nan if gaps else x[::7, 0]
    converted = to_onnx(model.fit(x, target), x[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    save(Path(sys.argv[1], f"sklearn_{name}.onnx"), converted, [{"X": rows(count, gaps)} for count in (1, 20)], 1e-4)


features = rows(80)
amount = features @ [1, -2, 0.5, 1] + random.normal(size=80) / 3
two, three = (amount > 1).astype(int), np.digitize(amount, [0, 2])
names = np.array(["low", "middle", "high"])[three]
prepare = ColumnTransformer(
    [
        ("numbers", make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0, 1, 2]),
        ("kind", preprocessing.OneHotEncoder(handle_unknown="ignore"), [3]),
    ]
)
small: dict[str, Any] = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
add("logistic", make_pipeline(prepare, linear_model.LogisticRegression()), names, gaps=True)
add("logistic_two", make_pipeline(preprocessing.MinMaxScaler(), linear_model.LogisticRegression()), two)
add("ridge", make_pipeline(preprocessing.Normalizer(), PCA(3), linear_model.Ridge()), np.stack([amount, -amount], 1))
add("forest", ensemble.RandomForestClassifier(**small), names)
add("forest_two", ensemble.RandomForestClassifier(**small), two)
add("forest_amount", ensemble.RandomForestRegressor(**small), amount)
add("boosted", ensemble.GradientBoostingClassifier(**small), three)
add("boosted_two", ensemble.GradientBoostingClassifier(**small), two)
add("boosted_amount", ensemble.GradientBoostingRegressor(**small), amount)
add("tree", make_pipeline(preprocessing.Binarizer(), tree.DecisionTreeClassifier(max_depth=3, random_state=0)), three)
add("svc", svm.SVC(probability=True, random_state=0), three)
add("svc_votes", svm.SVC(kernel="poly"), three)
add("svc_two", svm.SVC(kernel="sigmoid"), two)
add("svc_linear", svm.LinearSVC(), two)
add("svr", svm.SVR(kernel="linear"), amount)
add("outliers", svm.OneClassSVM(), None)
add("bayes", naive_bayes.GaussianNB(), three)
add("neighbours", neighbors.KNeighborsClassifier(3), three)
add("perceptron", neural_network.MLPClassifier((5,), random_state=0), names)
add("means", KMeans(3, random_state=0), None)

words = np.array([["red", "s"], ["green", "m"], ["blue", "l"], ["red", "l"]] * 5)
for name, encoder in (("words", preprocessing.OneHotEncoder(handle_unknown="ignore")), ("ordinals", preprocessing.OrdinalEncoder())):
    pipeline = make_pipeline(encoder, linear_model.LogisticRegression()).fit(words, names[:20])
    converted = to_onnx(pipeline, initial_types=[("X", StringTensorType([None, 2]))], target_opset={"": 18, "ai.onnx.ml": 3})
    save(Path(sys.argv[1], f"sklearn_{name}.onnx"), converted, [{"X": np.array([["blue", "s"], ["mauve", "l"], ["red", "m"]], object)}])
