"""Draws factory.png, beside this file."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import instan
from instan.cli import demo

fit = instan.Model(code=demo.PROGRAM).sample(demo.DATA, seed=1, iter_sampling=2500)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")

means = {f"machine {j}": fit[f"mu[{j}]"] for j in range(1, 7)}
instan.halfeye(means | {"a new one": fit["next_machine"]}, prob=0.9, ax=left)
left.set(xlim=(50, 135), xlabel="mean quality, with 50% and 90% intervals")

instan.jointplot(fit, "mu[3]", "log(tau)", ax=right)
right.set_ylim(bottom=-1.5)
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
left.set_title("Six machines, partly pooled", loc="left")
right.set_title(f"Their funnel: {fit.divergences.sum()} divergences in 10,000 draws", loc="left")

figure.savefig(picture := io.BytesIO(), dpi=100)
Image.open(picture).convert("RGB").quantize(96).save(Path(__file__).with_suffix(".png"))
