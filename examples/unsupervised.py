"""The digits without their labels: two codes by PCA and by an autoencoder, and ten k-means centres.

The labels only colour the dots.
"""

import numpy as np
from look import digit_map, panels
from sklearn.datasets import load_digits

import fivefold as ff

X, y = load_digits(return_X_y=True)
strips = {"Ten rows": X[:10]}

figure, axes = panels(3, height=3.4, width_ratios=[1, 1, 1.1])
for ax, coder in zip(axes, [ff.PCA(2), ff.Autoencoder(2)], strict=False):
    codes, name = coder.fit_transform(X), type(coder).__name__
    rebuilt = coder.inverse_transform(codes)
    digit_map(ax, codes, y)
    ax.set_title(f"{name}: squared error {np.mean((rebuilt - X) ** 2):.1f}")
    strips[f"Rebuilt by {name}"] = rebuilt[:10]
strips["KMeans centres"] = ff.KMeans(10).fit(X).cluster_centers_

axes[2].set_axis_off()
for place, (name, rows) in enumerate(strips.items()):
    strip = axes[2].inset_axes((0, 0.79 - 0.25 * place, 1, 0.15))
    strip.imshow(np.hstack(rows.reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=16)
    strip.set_title(name)
    strip.set_axis_off()
figure.savefig("unsupervised.png")
