"""The picture of compare.py's speed-ups."""

from matplotlib.figure import Figure

TICKS = 1, 2, 4, 8, 16


def draw(speed_ups, path):
    """`speed_ups` holds, for each original, the ratio of each "scene/kind" row."""
    speed_ups = {original: rows for original, rows in speed_ups.items() if rows}
    if not speed_ups:
        raise SystemExit("there is nothing to plot, since no original ran")
    scenes = {name: list(dict.fromkeys(row.partition("/")[0] for row in rows)) for name, rows in speed_ups.items()}
    heights = [len(names) + 0.5 for names in scenes.values()]
    figure = Figure((8, 0.8 + 0.32 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (original, rows) in zip(panels, speed_ups.items(), strict=True):
        for kind, marker in zip(dict.fromkeys(row.partition("/")[2] for row in rows), "os^", strict=False):
            names = [scene for scene in scenes[original] if f"{scene}/{kind}" in rows]
            panel.plot([rows[f"{scene}/{kind}"] for scene in names], names, marker, label=kind, alpha=0.85)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log", base=2)
        panel.set_xticks(TICKS, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in TICKS])
        panel.set_ylim(len(scenes[original]) - 0.5, -0.5)
        panel.set_title(f"Beside {original}", loc="left")
        panel.grid(alpha=0.3)
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    panels[-1].set_xlabel("The original's time over any3d's")
    figure.savefig(path)
