"""Float16 with a loss scale that starts too high, so the first steps are skipped."""

import mindspore as ms
import numpy as np
from mindspore import amp, nn

ms.set_seed(0)
rng = np.random.default_rng(0)
net = nn.Dense(3, 2).to_float(ms.float16)
optimizer, scaler = nn.SGD(net.trainable_params(), 0.01), amp.DynamicLossScaler(2**22, 4, 100)
gradient_of = ms.grad(lambda x: scaler.scale(net(x).float().square().mean()), None, optimizer.parameters)
for _ in range(12):
    gradients = gradient_of(ms.Tensor(rng.normal(size=(4, 3)), ms.float32))
    if is_finite := amp.all_finite(gradients):
        optimizer(scaler.unscale(gradients))
    scaler.adjust(is_finite)
    print(is_finite)
print([each.asnumpy().tobytes().hex() for each in net.get_parameters()])
