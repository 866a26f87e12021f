"""Where two models part: a first run to pair their tensors, and a second, in lockstep, to measure them."""
