"""Redraw the experiment of Erdogdu, Mackey and Shamir (NeurIPS 2018), as in the README. It needs the plot extra."""

import argparse

import matplotlib.pyplot as plt
import sympy as sp

import symdiff as sd

START = [91, 111]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="heavy_tail.png", help="the file to write (default: heavy_tail.png)")
    output = parser.parse_args().output

    x, y = sp.symbols("x y")
    s = 1 + (x**2 + y**2) / 2
    f = 5 * sp.log(s)
    langevin = sd.Diffusion.gibbs(f, [x, y])
    models = {
        "designed diffusion": sd.Diffusion.gibbs(f, [x, y], sigma=sp.sqrt(s)),
        "Langevin": langevin,
        "gradient descent": sd.Diffusion(langevin.drift, 0, [x, y]),
    }
    runs = {
        name: sd.compile(model).run(START, step_size=0.1, steps=12_000, chains=64, save_every=1, seed=0)
        for name, model in models.items()
    }
    lengths = {"designed diffusion": 30, "Langevin": 300, "gradient descent": 10_400}
    paths = {f"{name}, {steps:,} steps": runs[name].samples[0, :steps] for name, steps in lengths.items()}

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    sd.plot.paths(langevin, paths, start=START, ax=left).set_title("One path each, from (91, 111)")
    sd.plot.best(langevin, runs, ax=right).set_title("64 chains: the median and the middle 80%")
    left.legend(loc="lower right", fontsize="small")
    right.legend(loc="center", bbox_to_anchor=(0.6, 0.5), fontsize="small")
    figure.savefig(output, dpi=90)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
