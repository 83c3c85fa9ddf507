"""A spam filter from the first rows of its corpus, and one network alone on letters and digits."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from shared_tables import tables
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import MaxAbsScaler
from timing import best_of, record

import fivefold as ff
from fivefold.features import Standardize
from fivefold.hypotheses import MLP
from fivefold.losses import CrossEntropy
from fivefold.optimizers import Adam, CosineDecay

TRAINING_MESSAGES = 1674  # the split of the corpus's own paper


def spam(data):
    frame = pd.read_csv(Path(data) / "tables/sms_spam.csv", keep_default_na=False)
    train, test = frame[:TRAINING_MESSAGES], frame[TRAINING_MESSAGES:]
    model = ff.fit(train, "label", budget=10, metric="f1", test_size=0)
    record("learned", "sms_spam", {"mcc": matthews_corrcoef(test.label, model.predict(test))})


def network(data, name, features, dropout):
    [table] = tables(data, [name])
    X, y = table.train.drop(columns=table.target).to_numpy(np.float32), table.train[table.target]
    optimizer = Adam(CosineDecay(0.01, warmup=0.1), 128, epochs=60, beta2=0.95, weight_decay=0.1)
    learner = ff.Learner(features, MLP(dropout=dropout), CrossEntropy(), optimizer=optimizer)
    seconds, _ = best_of(lambda: learner.fit(X, y), repeats=1)
    accuracy = learner.score(table.questions.to_numpy(np.float32), table.test[table.target])
    record("learned", name, {"accuracy": accuracy, "seconds": seconds})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    data = parser.parse_args().data
    spam(data)
    network(data, "letter", Standardize(), dropout=0.1)
    network(data, "mnist_5k", MaxAbsScaler(), dropout=0.3)
