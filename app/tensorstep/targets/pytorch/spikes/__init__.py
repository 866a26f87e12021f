"""What made a loss spike: the samples of the batch, and the layers whose gradients jumped."""
