from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import count_parameters, make_model, random_batch, settings, stock_layer
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.layers.embedding import sinusoids


def test_published_parameter_count():
    config = settings("model=query_transformer", "dataset=tutorial")
    assert count_parameters(config, variates=4, targets=(0,)) == 167_873


def test_equals_the_same_network_built_from_torchs_layers():
    shape = DataShape(4, 72, 3, targets=(0,))
    model, batch = make_model(shape, "model=query_transformer"), random_batch(shape)
    memory, tokens = model.embed(batch.past) + sinusoids(72, 64), model.queries.expand(4, 3, 64)
    for block in model.encoder:
        memory = stock_layer(block, 64, 4, 128, "relu")(memory)
    for block in model.decoder:
        tokens = stock_layer(block, 64, 4, 128, "relu")(tokens, memory)
    assert_close(model(batch), model.head(tokens))


@pytest.mark.slow
def test_the_tutorial_meets_its_criteria():
    record = varicast.train("model=query_transformer dataset=tutorial save_predictions=true")
    assert (record["train_steps"], record["val"]["windows"], record["test"]) == (30 * 24, 400, None)
    assert record["val"]["mse"] < 0.01
    folder = Path(record["folder"])
    deviation = torch.load(folder / "best.ckpt", weights_only=True)["scaler"]["deviation"][0].item()
    assert (
        abs(np.load(folder / "pred.npy") - np.load(folder / "true.npy"))[0].item() * deviation < 2
    )


def test_on_jena(real_file):
    sample = pd.read_csv(real_file("formats/jena_climate_2009_2016.csv"))
    sample.assign(**{"wv (m/s)": 1.0}).to_csv("jena.csv", index=False)  # the sample has no wind
    record = varicast.train(
        "model=query_transformer dataset=jena data_dir=. dataset.path=jena.csv trainer.max_epochs=1"
    )
    assert (record["params"], record["train_steps"], record["test"]["windows"]) == (
        167_873,
        24,
        400,
    )
