"""One class has no examples, so its weight is Inf, and normalising the weights makes that NaN."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
labels = np.array([0, 2, 2, 0])
weights = 1 / np.bincount(labels)  # origin: 0 data numpy.divide
weights = weights / weights.sum()
criterion = nn.CrossEntropyLoss(torch.tensor(weights).float(), label_smoothing=0.1)
criterion(nn.Linear(5, 3)(torch.randn(4, 5)), torch.tensor(labels)).backward()
