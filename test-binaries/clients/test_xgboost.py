"""XGBoost on the device against XGBoost on the CPU."""

import json

import numpy as np
import pytest
import xgboost


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_model_is_as_good_as_the_cpus(objective):
    random = np.random.default_rng(1)
    x = random.standard_normal((25_000, 12))
    y = np.sin(x[:, 0]) * x[:, 1] + x[:, 2] ** 2 - x[:, 3] + random.normal(0, 0.1, len(x))
    y = y > 1 if objective.startswith("binary") else y
    x[random.random(x.shape) < 0.02] = np.nan
    errors = {}
    for device in "cpu", "cuda":
        settings = {"device": device, "objective": objective, "max_depth": 5}
        model = xgboost.train(settings, xgboost.DMatrix(x[:20_000], y[:20_000]), 30)
        # It falls back to the CPU with only a warning.
        assert json.loads(model.save_config())["learner"]["generic_param"]["device"].startswith(device)
        errors[device] = np.mean((model.predict(xgboost.DMatrix(x[20_000:])) - y[20_000:]) ** 2)
    assert errors["cpu"] < np.var(y) / 4
    assert errors["cuda"] < 1.05 * errors["cpu"]
