"""The training loop: steps, optimisers, checkpoints and several devices."""
