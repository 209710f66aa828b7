"""For drivers that train a program's network on a made-up task."""

import torch


def check_learns(name, model, loss_of, steps=20, rate=2e-3):
    optimiser, losses = torch.optim.Adam(model.parameters(), rate), []
    for _ in range(steps):
        optimiser.zero_grad()
        (loss := loss_of(model)).backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"== {name}: the loss falls from {losses[0]:.3f} to {losses[-1]:.3f}", flush=True)
    assert losses[-1] < 0.5 * losses[0]
