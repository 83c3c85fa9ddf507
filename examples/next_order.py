"""Who will order in the next 30 days? It writes a simulated shop to the folder `shop`."""

from pathlib import Path

import numpy as np
import polars as pl
from look import GREY, panels

import fivefold as ff

rng, count, start = np.random.default_rng(0), 1000, np.datetime64("2024-01-01")
joined = rng.integers(0, 300, count)
stayed = np.minimum(rng.exponential(400, count), 395 - joined)
buyer = np.repeat(np.arange(count), 1 + rng.poisson(stayed * rng.gamma(1.5, 0.02, count)))
day = joined[buyer] + (stayed[buyer] * rng.random(len(buyer))).astype(int)
region = rng.choice(["north", "south", "west"], count)
customers = pl.DataFrame({"customer_id": np.arange(count), "region": region})
total = rng.gamma(2, 20, len(buyer)).round(2)
orders = pl.DataFrame({"customer_id": buyer, "date": start + day, "total": total}).sort("date")

today = start + 365
Path("shop").mkdir(exist_ok=True)
customers.write_csv("shop/customers.csv")
orders.filter(pl.col("date") < today).write_csv("shop/orders.csv")

model = ff.fit("shop/customers.csv", "orders", within="30d", related="shop", budget=1)
chances = model.predict_proba("shop/customers.csv", related="shop")[:, 1]

# A month later, the answers are known.
ordered = np.isin(np.arange(count), buyer[day >= 365])
tenths = np.array_split(np.argsort(-chances), 10)
figure, ax = panels(1)
ax.bar(range(1, 11), [ordered[own].mean() for own in tenths], color=GREY, label="ordered")
ax.plot(range(1, 11), [chances[own].mean() for own in tenths], "o-", label="predicted")
ax.set(xlabel="tenth of the list", ylabel="share of customers", xticks=range(1, 11))
ax.legend()
figure.savefig("next_order.png")
