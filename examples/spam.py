"""A spam filter three ways: hand-made counts, n-grams, and a network that learns its own features.

    python spam.py [messages.csv]

The file has the columns `label` (spam or ham) and `text`. Without one, the script generates 600
messages from templates, whose scores say nothing about real spam.
"""

import sys

import numpy as np
from look import panels
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import train_test_split

import fivefold as ff
from fivefold.features import Function, Standardize, Text
from fivefold.hypotheses import MLP
from fivefold.losses import CrossEntropy
from fivefold.optimizers import Adam
from fivefold.penalties import L2

# A message takes one phrase from each line, now and then from the other kind's.
HAM = [
    ["Hi Sam,", "Sorry,", "OK!", "Mum says", "Running late,"],
    ["see you at the station", "dinner is ready", "are you free", "call me", "the train leaves"],
    ["tonight", "at 7", "at 18:45", "when you can", "ASAP!"],
]
SPAM = [
    ["WINNER!", "Urgent:", "Dear customer,", "Good news,", "Final notice:"],
    ["claim your prize", "you won £500", "get free ringtones", "your loan is ready", "win cash"],
    ["now", "on 0800 123", "by reply", "today only", "text YES"],
]


def generated(count=600):
    rng = np.random.default_rng(0)
    spam = rng.random(count) < 0.3
    borrowed = rng.random((count, 3)) < 0.12
    texts = [
        " ".join(rng.choice((SPAM if kind else HAM)[line]) for line, kind in enumerate(kinds))
        for kinds in spam[:, None] ^ borrowed
    ]
    return texts, spam


def read(path):
    """Each message once: a copy on both sides of the split would flatter the scores."""
    table = ff.read_table(path).unique("text", keep="first", maintain_order=True)
    return table["text"].fill_null("").to_list(), (table["label"] == "spam").to_numpy()


def counts(texts):
    """What a person might think of: length, digits, capitals and exclamation marks."""
    return np.log1p(
        [[len(t), sum(map(str.isdigit, t)), sum(map(str.isupper, t)), t.count("!")] for t in texts]
    )


filters = {
    "hand-made counts": ff.Learner([Function(counts), Standardize()], loss=CrossEntropy()),
    "n-grams": ff.Learner(Text(counts=False), loss=CrossEntropy(), penalty=L2(1e-6)),
    "network on words": ff.Learner(
        Text(words=(1, 1), characters=None, counts=False),
        MLP((32,), dropout=0.3),
        CrossEntropy(),
        optimizer=Adam(epochs=10),
    ),
}

texts, spam = read(sys.argv[1]) if sys.argv[1:] else generated()
train, test, y_train, y_test = train_test_split(texts, spam, test_size=0.3, random_state=0)

figure, (roc, trade) = panels(2, height=4)
for name, learner in filters.items():
    called = learner.fit(train, y_train).predict(test)
    precision, recall = precision_score(y_test, called), recall_score(y_test, called)
    print(f"{name}: precision {precision:.3f}, recall {recall:.3f}")
    ff.plots.roc(y_test, learner.decision_function(test), roc)
    ff.plots.precision_recall(y_test, learner.decision_function(test), trade)
    trade.lines[-1].set_label(f"{name}: precision {precision:.2f}, recall {recall:.2f}")
roc.set_title("ROC")
trade.set_title("Precision and recall")
trade.legend(loc="lower left", bbox_to_anchor=(0, 0.35), fontsize=9)
figure.savefig("spam.png")
